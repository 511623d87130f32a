# Model-labelled line crossings by class. A vision-language model read them from contact sheets of each clip, without
# seeing any detector's output. Lines are in pixels; a crossing is [seconds, class]. A rider is not a pedestrian, and
# a van is a car.
DETRAC-MVI_40852:
  turning:
    line: [[700, 200], [700, 450]]
    crossings:
      - [0.6, car]
      - [2.0, car]
      - [2.4, car]
      - [2.4, motorcycle]
      - [3.2, motorcycle]
      - [4.3, car]
      - [6.0, car]
      - [7.1, car]
      - [7.3, bus]
      - [9.1, car]
      - [9.3, motorcycle] # a cargo tricycle, behind the bus until just before the line
  near-right:
    line: [[560, 490], [960, 490]]
    crossings: [[0.9, motorcycle], [6.0, bus]]
  near-left:
    line: [[100, 400], [480, 400]]
    crossings: [[1.7, car], [3.7, car], [4.9, car], [5.8, car], [9.0, car]]
JamCam-03604:
  crosswalk:
    line: [[35, 250], [35, 288]]
    crossings: [[4.0, pedestrian], [4.7, pedestrian], [6.5, pedestrian]]
unlabelled-otc-cars-cyclist:
  side-road:
    line: [[250, 130], [250, 600]]
    crossings: [[1.5, car], [1.6, bicycle]]
unlabelled-otc-cars-truck:
  side-road:
    line: [[250, 130], [250, 600]]
    crossings: [[1.3, truck]]
  main-road:
    line: [[520, 155], [720, 155]]
    crossings: [[1.2, car]]
unlabelled-intel-person-bicycle-car:
  right:
    line: [[620, 0], [620, 200]]
    crossings: [[11.9, bicycle], [32.0, bicycle]]
  left:
    line: [[100, 0], [100, 130]]
    crossings: [[26.5, pedestrian]]
  lane:
    line: [[50, 300], [350, 300]]
    crossings: [[1.2, car], [30.8, car]]
