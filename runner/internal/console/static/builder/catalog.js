// The sources, lists and audiences that a rule can refer to.
import { getItems } from "../lib/api.js";

export async function loadCatalog(signal) {
  const [allSources, lists, audiences] = await Promise.all(["sources", "lists", "audiences"].map((kind) => getItems([kind], { signal })));
  const sources = allSources.filter((source) => source.client_column);
  const source = (name) => sources.find((candidate) => candidate.name === name);
  const columns = (name) => source(name)?.columns.filter((column) => column.kind !== "other") ?? [];
  return {
    sources, lists, audiences, source, columns,
    sourcesWithTime: sources.filter((candidate) => candidate.time_column),
    getColumnKind: (name, column) => columns(name).find((candidate) => candidate.name === column)?.kind,
    /** Returns the initial column of a new filter: the first that is neither the client nor the time column. */
    getDefaultColumn(name) {
      const { client_column, time_column } = source(name);
      return (columns(name).find((column) => ![client_column, time_column].includes(column.name)) ?? columns(name)[0]).name;
    },
  };
}
