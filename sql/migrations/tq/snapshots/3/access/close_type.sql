create or replace function tq.close_type(type text, closed boolean default true) returns void
language plpgsql security definer as $$
begin
  if closed then
    insert into tq.closed_type values (close_type.type) on conflict do nothing;
  else
    delete from tq.closed_type c where c.type = close_type.type;
  end if;
end $$;

comment on function tq.close_type is
  'Forbids submitters to submit tasks of a type, or allows it again if closed is false. Workers, the schema owner and the owner''s '
  'security definer functions can always submit it.';
