-- These routines gain the parameter force.
drop function if exists audience.contacts_spec(text, text, text, text);
drop procedure if exists audience.mark_contacts(text, text, text, text);
drop function if exists audience.record_contacts(int, text, text, text);
drop function if exists audience.unmark_contacts(text);

insert into tq.chore (name, period) values ('audience.dispatch_additions', '1 second') on conflict do nothing;
