drop function audience.begin_suppression(bigint, text);
