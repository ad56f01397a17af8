-- One build at a time, so that what nobody waits for leaves room for what somebody does.
select tq.set_queue('background', 1) where not exists (select from tq.queue where name = 'background');
