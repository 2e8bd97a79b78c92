import { hash } from "node:crypto";
import type { Attributes } from "@opentelemetry/api";
import { DEFAULT_TENANT } from "../settings/keys.ts";
import { contentOf, labelOf } from "./span-content.ts";
import type { TracedRun } from "./tracing.ts";

const MAX_METADATA_KEYS = 16;
const TENANT_SEPARATOR = "::";

/** Langfuse filters each span by its own attributes, so these go on every span of a run. */
export function runAttributes(run: TracedRun, traceContent: boolean): Attributes {
  const mask = (text: string) => run.mask(text);
  const label = (text: string) => labelOf(text, mask);
  const attributes: Attributes = {};
  const metadata = traceContent ? Object.entries(run.metadata).slice(0, MAX_METADATA_KEYS) : [];
  for (const [key, value] of metadata)
    attributes[`langfuse.trace.metadata.${label(key)}`] = label(contentOf(value, mask));
  const ids = { invocation_id: run.invocationId, correlation_id: run.correlationId, causation_id: run.causationId };
  for (const [name, id] of Object.entries({ ...ids, tenant: run.tenant })) {
    const value = id === null ? undefined : label(id);
    attributes[`synedrix.${name}`] = value;
    attributes[`langfuse.trace.metadata.${name}`] = value;
  }
  const session = groupId(run, run.threadId);
  return Object.assign(attributes, {
    "synedrix.deployment_mode": run.mode,
    "langfuse.session.id": session,
    "gen_ai.conversation.id": session,
    // A subject is often a person's address, so it counts as content.
    "langfuse.user.id": traceContent ? groupId(run, run.subjectId) : undefined,
    "langfuse.trace.tags": [label(`tenant:${run.tenant}`), `mode:${run.mode}`],
    "langfuse.trace.name": run.agentId,
    "langfuse.version": run.agentVersion,
  });
}

/** An id that Langfuse groups traces by. It knows no tenants, so two tenants' ids must never come out the same. */
function groupId(run: TracedRun, id: string | null | undefined): string | undefined {
  // Masked ids would all fall into one group.
  if (!id || run.mask(id) !== id) return undefined;
  const isBare = run.tenant === DEFAULT_TENANT && !id.includes(TENANT_SEPARATOR);
  const whole = isBare ? id : `${encodeURIComponent(run.tenant)}${TENANT_SEPARATOR}${id}`;
  // An id that is too long is hashed, because ids that differ only after a cut would be merged too.
  return labelOf(whole, String) === whole ? whole : `sha256:${hash("sha256", whole)}`;
}
