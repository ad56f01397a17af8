-- Pieces and cached answers that read a key as a number may have taken text such as "2.10.1" for one.
update audience.source s set generation = s.generation + 1
where exists (select from audience.source_column c where c.source_id = s.id and c.kind = 'keyed');
