-- Everything that the view members needs stays in the tables that its readers have been granted.
alter table muster.published
  add column if not exists pinned_version UInt32
    comment 'A kept version has a row with its number here. The row of the current version has 0.',
  add column if not exists audience_id Int32
    comment 'Distinguishes an audience from a dropped one of the same name.',
  add column if not exists suppressed String
    comment 'In the row whose audience is empty, the suppressed clients as a state of groupBitmap.',
  add column if not exists suppression_inputs String
    comment 'In that row, the digest of all that suppressed was computed from.',
  modify order by (audience, pinned_version)
