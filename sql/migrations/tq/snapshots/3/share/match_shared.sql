-- Computes the share key of each READY shared task. The task then completes with a cached result, becomes a follower of the
-- unfinished task with that key, or becomes the leader for that key.
create or replace function tq.match_shared(task_ids bigint[], clock_time timestamptz) returns void
language plpgsql as $$
declare
  matched_id bigint;
  task record;
  existing tq.share;
  dependency_ids bigint[];
begin
  foreach matched_id in array task_ids loop
    -- The key hashes the text of a JSON array. Formatting it is twice as fast as building a jsonb array.
    select t.share, t.process_id, t.lent_priority,
      sha256(convert_to(format('[%s, %s, %s]', to_jsonb(t.type), t.params, (select i.inputs from tq.get_inputs(t.parents) i)), 'UTF8')) as key
    into task
    from tq.task_record t
    where t.id = matched_id;
    select * into existing from tq.share s where s.key = task.key;

    if existing.date_finished > clock_time - task.share then
      update tq.task_record t
      set status = 'COMPLETED', result = existing.result, date_finished = clock_time,
        share_key = task.key, leader_id = existing.task_id, is_cache_hit = true
      where t.id = matched_id;
      continue;
    end if;

    if found and existing.date_finished is null then
      dependency_ids := tq.list_unfinished_dependencies(array[existing.task_id]);
      -- If the leader depends on this task, following it would deadlock, so the task runs itself.
      if matched_id <> all (dependency_ids) then
        update tq.task_record t set status = 'NEW', share_key = task.key, leader_id = existing.task_id where t.id = matched_id;
        insert into tq.follower (task_id, leader_id) values (matched_id, existing.task_id);
        perform tq.inherit_priority(dependency_ids, least(p.effective_priority, task.lent_priority), clock_time)
        from tq.process p
        where p.id = task.process_id;
        continue;
      end if;
    else
      insert into tq.share (key, task_id, keep_for) values (task.key, matched_id, task.share)
      on conflict (key) do update
      set task_id = excluded.task_id, keep_for = excluded.keep_for, date_finished = null, result = null;
    end if;
    update tq.task_record t set share_key = task.key where t.id = matched_id;
    perform tq.enqueue(array[matched_id], clock_time);
  end loop;
end $$;
