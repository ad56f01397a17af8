-- With count_only, audience.compile_set counts a rule's sets and compiles no condition or list.
alter type audience.context add attribute count_only boolean;
