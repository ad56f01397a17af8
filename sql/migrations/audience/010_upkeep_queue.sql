-- A clean-up can hang on a mutation until its time limit, and must not then take the slots that lists need.
select tq.set_queue('upkeep', 2) where not exists (select from tq.queue where name = 'upkeep');
