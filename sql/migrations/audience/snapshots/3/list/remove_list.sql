create or replace function audience.remove_list(name text, force boolean default false) returns void
language plpgsql security definer as $$
declare
  list constant audience.list := audience.lock_list(name);
begin
  update audience.list_batch b set list_id = null, date_changed = tq.now() where b.list_id = list.id;
  if found and list.is_suppression then
    if force is not true then
      perform audience.raise_unsuppress_error(name, 'removing it');
    end if;
    perform audience.record_suppression_change();
  end if;
  delete from audience.list l where l.id = list.id;
end $$;

comment on function audience.remove_list is 'Removes a list that no audience uses. Removing a suppression list requires force.';

create or replace trigger reject_removal_if_used before delete on audience.list
for each row execute function audience.reject_removal_if_used('list');
