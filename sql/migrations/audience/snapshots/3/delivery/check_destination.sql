create or replace view audience.destination_option (name, kinds, json_type, pattern, expected) as
with variable (pattern, expected) as (
  -- The pattern excludes the variables that contain the runner's own credentials.
  values ('^(?!MUSTER_(POSTGRES|CLICKHOUSE|TOKEN)$|CLICKHOUSE_HTTP$|PG[A-Z]*$)[A-Z_][A-Z0-9_]{0,99}$',
    'the name of an environment variable, in upper case, other than those of Muster''s own servers')
), url (pattern, expected) as (
  values ('^https?://[^/@?#\s]+(/[^?#\s]*)?$', 'of the form https://host/path')
)
select o.name, o.kinds::text[], 'string', v.pattern, v.expected
from variable v, (values
  ('access_key_env', '{s3,kafka}'), ('secret_key_env', '{s3,kafka}'), ('session_token_env', '{s3,kafka}'),
  ('user_env', '{kafka}'), ('password_env', '{kafka}'), ('secret_env', '{webhook}'), ('token_env', '{webhook}')
) o (name, kinds)
union all
select o.name, o.kinds::text[], 'string', u.pattern, u.expected
from url u, (values ('iam_endpoint', '{s3,kafka}'), ('sts_endpoint', '{s3,kafka}'), ('oauth_token_url', '{kafka}')) o (name, kinds)
union all
select name, '{kafka}'::text[], 'string', '^/', 'an absolute path on the runners' from unnest('{tls_ca_file,tls_cert_file,tls_key_file}'::text[]) name
union all values
  ('format', '{folder,s3,kafka}'::text[], 'string', '^(csv|csv\.gz|parquet)$', 'csv, csv.gz or parquet'),
  ('for', '{folder,s3}', 'string', '.', 'a platform'),
  ('source', '{folder,s3}', 'string', '.', 'the name of a source'),
  ('columns', '{folder,s3}', 'array', '.', 'an array of names'),
  ('endpoint', '{s3,kafka}', 'string', '^https?://[^/@?#\s]+/?$', 'of the form https://host:port'),
  ('region', '{s3,kafka}', 'string', '^[\w-]+$', 'a region such as eu-west-1'),
  ('credentials', '{s3,kafka}', 'string', '^(keys|profile|iam)$', 'keys, profile or iam'),
  ('profile', '{s3,kafka}', 'string', '^[\w.@+-]{1,100}$', 'the name of a profile'),
  ('role_arn', '{s3,kafka}', 'string', '^arn:\S+$', 'the ARN of a role'),
  ('external_id', '{s3,kafka}', 'string', '^[\w+=,.@:/-]{2,255}$', '2 to 255 letters, digits or characters of _+=,.@:/-'),
  ('files', '{kafka}', 'string', '^s3://[a-z0-9][a-z0-9.-]{2,62}(/.*)?$', 'of the form s3://bucket/prefix'),
  ('composite_key', '{kafka}', 'boolean', '.', 'true or false'),
  ('tls', '{kafka}', 'boolean', '.', 'true or false'),
  ('sasl', '{kafka}', 'string', '^(plain|scram-sha-256|scram-sha-512|oauthbearer)$', 'plain, scram-sha-256, scram-sha-512 or oauthbearer'),
  ('oauth_scope', '{kafka}', 'string', '.', 'scopes, separated by spaces'),
  ('oauth_extensions', '{kafka}', 'object', '.', 'an object of strings'),
  ('request_timeout', '{webhook}', 'number', '^([1-9][0-9]?|[12][0-9]{2}|300)$', 'a whole number of seconds from 1 to 300'),
  ('batch', '{webhook}', 'number', '^([1-9][0-9]{0,4}|100000)$', 'a whole number from 1 to 100000');

comment on view audience.destination_option is
  'The options that each kind of destination accepts, with their JSON types and valid values.';

-- Returns the audience.compile_export_selection for a destination's options.
create or replace function audience.compile_destination_selection(options jsonb) returns jsonb
language sql stable
return audience.compile_export_selection(
  options->>'source', case when options ? 'columns' then array(select jsonb_array_elements_text(options->'columns')) end, options->>'for');

-- Validates target and options, and returns the destination's kind. No message includes a value, which might be a misplaced
-- secret.
create or replace function audience.check_destination(target text, options jsonb) returns text
language plpgsql stable as $$
declare
  kind constant text := case
    when target ~ '^/' then 'folder'
    when target ~ '^s3://[a-z0-9][a-z0-9.-]{2,62}(/.*)?$' then 's3'
    when target ~ '^kafka://[^/@?#\s]+/[a-zA-Z0-9._-]{1,249}$' then 'kafka'
    when target ~ '^https?://[^/@?#\s]+([/?][^#\s]*)?$' then 'webhook'
  end;
  problem text;
begin
  if kind is null then
    raise invalid_parameter_value using
      message = 'a target is /an/absolute/directory, s3://bucket/prefix, kafka://broker:port/topic or https://host/path',
      hint = 'It must not contain a user, password or fragment: options name the environment variables with the credentials.';
  end if;

  if jsonb_typeof(options) is distinct from 'object' then
    problem := 'the options must be a JSON object';
  else
    select case when o.name is null then format('a destination of kind %s has no option "%s"', kind, given.key)
      else format('option "%s" must be %s', o.name, o.expected) end into problem
    from jsonb_each(options) given
    left join audience.destination_option o on o.name = given.key and kind = any (o.kinds)
    where o.name is null or jsonb_typeof(given.value) <> o.json_type or given.value #>> '{}' !~ o.pattern;
  end if;
  if problem is null then
    problem := case
      when kind = 'kafka' and not options ? 'files' and options ?| array(select o.name from audience.destination_option o where 's3' = any (o.kinds))
        then 'the options for S3 need the option "files"'
      when options ? 'profile' and not options @> '{"credentials": "profile"}' then 'option "profile" requires "credentials" to be profile'
      when options ? 'iam_endpoint' and not options @> '{"credentials": "iam"}' then 'option "iam_endpoint" requires "credentials" to be iam'
      when options ?| '{access_key_env,secret_key_env,session_token_env}' and options->>'credentials' <> 'keys'
        then 'options "access_key_env", "secret_key_env" and "session_token_env" require "credentials" to be keys'
      when options ?| '{external_id,sts_endpoint}' and not options ? 'role_arn' then 'options "external_id" and "sts_endpoint" require "role_arn"'
      when options ? 'tls_key_file' and not options ? 'tls_cert_file' then 'option "tls_key_file" requires "tls_cert_file"'
      when options ?| '{user_env,password_env}' and not options ? 'sasl' then 'a user and a password need the option "sasl"'
      when options ?| '{oauth_token_url,oauth_scope,oauth_extensions}' and not options @> '{"sasl": "oauthbearer"}'
        then 'the OAuth options require "sasl" to be oauthbearer'
      when options @> '{"sasl": "oauthbearer"}' and not options ? 'oauth_token_url' then 'sasl oauthbearer requires the option "oauth_token_url"'
      when options @? 'strict $.oauth_extensions.* ? (@.type() != "string")' then 'option "oauth_extensions" must be an object of strings'
    end;
  end if;
  if problem is not null then
    raise invalid_parameter_value using message = problem, hint = 'audience.destination_option lists the options.';
  end if;
  perform audience.compile_destination_selection(options);
  return kind;
end $$;
