create or replace procedure audience.put_list(
  name text, entries text[], kind text default null, country text default null,
  suppression boolean default false, force boolean default false,
  inout rows bigint default null, inout matched bigint default null, inout unmatched bigint default null, inout invalid bigint default null
)
language plpgsql as $$
declare
  request_id bigint;
begin
  call tq.use_read_committed();
  request_id := audience.request_list_change(name, entries, kind, country, true, suppression, force);
  call audience.await_list_request(request_id, rows, matched, unmatched, invalid);
end $$;

comment on procedure audience.put_list is
  'Creates or replaces a list of client ids, phone numbers, e-mail addresses or hashes. It commits while it waits, so call it outside '
  'a transaction block.';

create or replace procedure audience.add_to_list(
  name text, entries text[], kind text default null, country text default null,
  inout rows bigint default null, inout matched bigint default null, inout unmatched bigint default null, inout invalid bigint default null
)
language plpgsql as $$
declare
  request_id bigint;
begin
  call tq.use_read_committed();
  request_id := audience.request_list_change(name, entries, kind, country, false, false, false);
  call audience.await_list_request(request_id, rows, matched, unmatched, invalid);
end $$;

comment on procedure audience.add_to_list is
  'Adds entries to a list. It commits while it waits, so call it outside a transaction block.';

create or replace function audience.queue_for_list(name text, entries text[], kind text, country text default null) returns bigint
language plpgsql security definer as $$
begin
  if kind is null then
    raise null_value_not_allowed using
      message = 'the kind of the entries is needed', hint = 'The addition is asynchronous, so ambiguous entries could not be reported. Pass kind.';
  end if;
  -- Validate now: the runner would reject the entries only after the caller has committed.
  perform audience.compile_list_contacts(name, array[kind], 'list') where kind = any ('{phone,email,md5,sha256,sha512}');
  return audience.request_list_change(name, entries, kind, country, false, false, false);
end $$;

comment on function audience.queue_for_list is
  'Adds entries to a list asynchronously after the current transaction commits, at any isolation level. Returns the id of a row in '
  'audience.list_request.';
