create table audience.audience_graph (revision bigint not null default 0) with (fillfactor = 10);
create unique index audience_graph_has_one_row on audience.audience_graph ((true));
insert into audience.audience_graph default values;

comment on table audience.audience_graph is 'One row, updated by each drop of an audience and each definition that names another audience.';
