"""The columns of a MOTChallenge table: `frame,id,left,top,width,height,score,class`."""

from __future__ import annotations

FRAME_COLUMN = 0  # frame numbers start at 1
ID_COLUMN = 1
BOX_COLUMNS = slice(2, 6)
TOP_LEFT_COLUMNS = slice(2, 4)
SIZE_COLUMNS = slice(4, 6)
SCORE_COLUMN = 6  # in ground truth, 0 marks a row that is not evaluated
CLASS_COLUMN = 7
COLUMN_COUNT = 8
