-- One scalar subquery selects the version, so a query sees one whole version. Its
-- members are a chunk, or the XOR of two. A chunk is a portable roaring bitmap and
-- a 4-byte checksum. ClickHouse takes the same bitmap after a byte 1 and its length,
-- as a varint, and two zero bytes as an empty one.
--
-- The current version has no suppressed client. From a requested version, those who
-- are suppressed now are subtracted. The parameter is text, because a number would wrap.
create or replace view muster.members as
with {version:Nullable(String)} as requested,
(
  select argMaxIf((version, set_id, patched_id), (position, audience_id), if(requested is null, pinned_version = 0,
    toString(pinned_version) = assumeNotNull(requested) and pinned_version > 0 and audience_id = (
      select argMax(audience_id, (position, audience_id)) from muster.published where audience = {audience:String} and pinned_version = 0)))
  from muster.published where audience = {audience:String}
) as selected,
(
  select argMax(suppressed, position) from muster.published where audience = '' and requested is not null
) as suppressed_state,
(
  select (assumeNotNull(selected.1), bitmapAndnot(
    bitmapXor(
      cast(states[1], 'AggregateFunction(groupBitmap, UInt32)'),
      cast(if(length(states) = 2, states[2], char(0, 0)), 'AggregateFunction(groupBitmap, UInt32)')),
    cast(ifNull(nullIf(suppressed_state, ''), char(0, 0)), 'AggregateFunction(groupBitmap, UInt32)')))
  from (
    select arrayResize(groupArray(state), count() + throwIf(count() != 1 + notEmpty(assumeNotNull(selected.3)),
      'no audience of this name has a published version, or the requested version is not kept')) as states
    from (
      select length(data) - 4 as bytes, concat(
        char(1, bitOr(bytes % 128, 128), bitOr(bitShiftRight(bytes, 7) % 128, 128), bitOr(bitShiftRight(bytes, 14) % 128, 128),
          bitOr(bitShiftRight(bytes, 21) % 128, 128), bitShiftRight(bytes, 28)),
        substring(data, 1, bytes)) as state
      from muster.durable_chunk where set_id = selected.2 or set_id = selected.3
      limit 1 by set_id
    )
  )
) as found
select id, assumeNotNull(found.1) as version from muster.client where bitmapContains(found.2, number)
