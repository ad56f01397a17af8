create or replace function audience.set_population(source text, is_population boolean default true) returns void
language plpgsql security definer as $$
declare
  population_source constant audience.source := audience.find_source(source);
begin
  if population_source.client_column is null then
    raise invalid_parameter_value using
      message = format('source "%s" is a lookup table', source), hint = 'The population is made of sources that have clients.';
  end if;
  update audience.source s set is_population = set_population.is_population where s.id = population_source.id;
end $$;

comment on function audience.set_population is 'Adds a source to the population, or removes it if is_population is false.';
