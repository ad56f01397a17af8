-- The running and READY tasks of each queue.
select queue, max_running, is_paused, running, ready, processes, date_trunc('second', longest_wait) as longest_wait
from tq.backlog
order by queue;
