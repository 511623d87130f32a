// The shape types. A shape is as in ../shapes.py, with an `id` that survives a rename.
// Points are [x, y] in fractions of the frame.

const POLYGON_HINT = "Click each vertex, then the first one again or Finish.";

// A type without `pointCount` is a polygon. Shapes of a type without `namePrefix` have no name.
export const SHAPE_TYPES = {
  line: {
    label: "Line",
    heading: "Lines",
    hint: "Click both ends, on the ground and across the traffic. The arrow shows the forward direction.",
    namePrefix: "line-",
    pointCount: 2,
  },
  zone: {
    label: "Zone",
    heading: "Zones",
    hint: `${POLYGON_HINT} A zone counts visits and their dwell time.`,
    namePrefix: "zone-",
  },
  arm: {
    label: "Arm",
    heading: "Intersection arms",
    hint: `${POLYGON_HINT} Cover both directions of one road where it meets the intersection.`,
    namePrefix: "z",
  },
  corner: {
    label: "Corner",
    heading: "Intersection corners",
    hint: `${POLYGON_HINT} Cover the area where pedestrians wait to cross.`,
    namePrefix: "c",
  },
  mask: {
    label: "Mask",
    heading: "Privacy masks",
    hint: `${POLYGON_HINT} A mask is applied before the frame is analyzed.`,
  },
  exclude: {
    label: "Exclude",
    heading: "Excluded areas",
    hint: `${POLYGON_HINT} Nothing is detected there. Use it for a poster or a reflecting window.`,
  },
  "calibration-point": {
    label: "Calibration point",
    heading: "Calibration points",
    hint: "Click a point on the ground whose position you know, then type or paste that position.",
    pointCount: 1,
  },
};

export function isPolygon(shape) {
  return SHAPE_TYPES[shape.type].pointCount === undefined;
}

// Returns the 1-based position of `shape` among the `shapes` of its type.
export function getShapeNumber(shape, shapes) {
  return shapes.filter(({ type }) => type === shape.type).indexOf(shape) + 1;
}

// Creates a shape whose name is not used by any of `existingShapes`.
export function createShape(type, points, existingShapes) {
  const shape = { id: crypto.randomUUID(), type, points };
  if (type === "calibration-point") shape.position = ["", ""];
  const { namePrefix } = SHAPE_TYPES[type];
  if (namePrefix) {
    let suffix = 1;
    while (existingShapes.some(({ name }) => name === namePrefix + suffix)) suffix++;
    shape.name = namePrefix + suffix;
  }
  return shape;
}
