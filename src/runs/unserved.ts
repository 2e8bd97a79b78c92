import type { Approval } from "../contract/envelope.ts";
import { filterUnserved, findUnservedRuns } from "../store/leases.ts";
import type { RunRow } from "../store/run-rows.ts";
import type { Runtime } from "./runtime.ts";

type Parts = Pick<Runtime, "store" | "catalog" | "log">;

/** Says in words what is missing. A need is `<kind>:<name>`, and a graph's name ends with `@<version>`. */
function describeMissing(need: string): string {
  const [, kind, name = need] = /^(\w+):(.*)$/s.exec(need) ?? [];
  if (kind !== "graph") return `no live replica has the ${kind} ${name}`;
  const [, agentId, version] = /^(.*?)@(.*)$/s.exec(name) ?? [];
  return (
    `the graph file of ${agentId} has changed, and no live replica has its version ${version}, so going on fails ` +
    "with agent_version_changed. Put the old file back, or declare that `graph_version` on a file that can go on " +
    "from its checkpoints"
  );
}

export async function warnOfUnservedRuns({ store, catalog, log }: Parts): Promise<void> {
  for (const { need, runs } of await findUnservedRuns(store, catalog.offers))
    log.warn(
      { need, runs },
      `${runs === 1 ? "1 run has" : `${runs} runs have`} not ended, but ${describeMissing(need)}`,
    );
}

/** Gives the approvals, with a warning on each pending one whose run no live replica could go on with. */
export async function withUnservedWarnings(
  { store, catalog }: Parts,
  found: readonly { run: RunRow; approval: Approval }[],
): Promise<Approval[]> {
  const offers = new Set(catalog.offers);
  const missing = ({ run, approval }: (typeof found)[number]) =>
    approval.status === "pending" ? run.needs.filter((need) => !offers.has(need)) : [];
  const doubtful = found.filter((item) => missing(item).length > 0).map(({ run }) => run.id);
  const unserved = doubtful.length > 0 ? await filterUnserved(store, doubtful) : undefined;
  return found.map((item) => {
    const { run, approval } = item;
    const warnings = unserved?.has(run.id) ? missing(item).map(describeMissing) : [];
    return warnings.length > 0 ? { ...approval, warnings: [...(approval.warnings ?? []), ...warnings] } : approval;
  });
}
