import type { AttachmentInfo } from "../contract/attachments.ts";
import { type FieldError, messageOf, Refusal } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import { type Json, parseJson } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { OpenAttachment } from "../contract/open-attachments.ts";
import type { Caller, Durability, Mode } from "../contract/vocabulary.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { agentOf, callsModel, gateOf } from "../definitions/pinned.ts";
import { nodeNamesOf } from "../langgraph/inspect.ts";
import { compileSchema } from "../policy/json-schema.ts";
import { tighten } from "../policy/limits.ts";
import { everythingMustBeLocal, strictestMode } from "../policy/modes.ts";
import { MAX_VOUCHED, readVouches } from "../policy/provenance.ts";
import { invocationVariables } from "../policy/rules.ts";
import { isWithheldByMode } from "../policy/scope.ts";
import type { Events, ResolvedPrompt } from "../run-log/events.ts";
import type { ResolvedAgent } from "./catalog.ts";
import type { Lineage } from "./lineage.ts";
import type { Runtime } from "./runtime.ts";

const MAX_TOOL_WARNINGS = 50;
const MAX_INHERITED_INPUTS = 20;

export interface InvocationRequest {
  caller: Caller;
  invocation: Invocation;
  /** From reading the request. */
  warnings: string[];
  traceparent?: string;
}

/** A request whose attachments have been decoded and checked. */
export interface OpenRequest extends InvocationRequest {
  invocation: Omit<Invocation, "attachments">;
  attachments?: OpenAttachment[];
}

function checkAgent({ pinned }: ResolvedAgent, { execution_pattern, input, from }: Invocation): void {
  const agent = agentOf(pinned);
  if (execution_pattern !== agent.execution_pattern) {
    const message = `is ${execution_pattern}, but the registry declares ${pinned.rootId} as ${agent.execution_pattern}`;
    throw Refusal.ofFields("pattern_mismatch", [{ path: "execution_pattern", message }]);
  }
  if (!agent.input_schema || from) return;
  const check = compileSchema(agent.input_schema);
  const errors = check(input).map(({ path, message }) => ({ path: path ? `input.${path}` : "input", message }));
  if (errors.length === 0) return;
  const parsed: Json | undefined = typeof input === "string" ? parseJson(input) : undefined;
  if (parsed !== undefined && check(parsed).length === 0) {
    errors.push({ path: "input", message: "is JSON inside a string: in n8n, send it as a lone {{ expression }}" });
  }
  throw Refusal.ofFields("input_invalid", errors);
}

async function checkRequirements(
  { catalog }: Runtime,
  { pinned }: ResolvedAgent,
  invocation: Invocation,
): Promise<void> {
  const errors: FieldError[] = [];
  for (const [index, requirement] of (invocation.approval_requirements ?? []).entries()) {
    const path = `approval_requirements[${index}]`;
    if ("tool" in requirement && !gateOf(catalog.registry, requirement.tool)) {
      const hint = didYouMean(requirement.tool, catalog.registry.tools.keys());
      errors.push({ path: `${path}.tool`, message: `there is no tool ${quote(requirement.tool)}${hint}` });
    }
    if (!("node" in requirement)) continue;
    const sketches = await Promise.allSettled(
      [...pinned.agents].map(([id, agent]) => catalog.graphs.sketch(id, agent)),
    );
    const nodes = new Set(
      sketches.flatMap((sketch) => (sketch.status === "fulfilled" ? nodeNamesOf(sketch.value) : [])),
    );
    if (nodes.has(requirement.node)) continue;
    const broken = sketches.find((sketch) => sketch.status === "rejected");
    const message = broken
      ? `cannot be checked, because a graph does not build: ${messageOf(broken.reason)}`
      : `there is no node ${quote(requirement.node)}, only: ${[...nodes].join(", ")}`;
    errors.push({ path: `${path}.node`, message });
  }
  if (errors.length > 0) throw Refusal.ofFields("invalid_request", errors);
}

function checkModels({ catalog }: Runtime, { pinned }: ResolvedAgent, mode: Mode): void {
  for (const [id, agent] of pinned.agents) {
    if (!callsModel(agent) || catalog.models.isPermitted(agent.model, mode)) continue;
    const isModeTheCause = catalog.models.isPermitted(agent.model, "cloud-connected");
    const hint = isModeTheCause
      ? `has no binding that ${mode} permits. Add one with \`locality: local\`.`
      : "has no binding with a URL. Set one, such as LITELLM_BASE_URL, OLLAMA_BASE_URL or VLLM_BASE_URL.";
    const errors = [{ path: isModeTheCause ? "deployment_mode" : "agent_id", message: "leaves no model to call" }];
    throw new Refusal("no_permitted_model", `The model ${agent.model}, which ${id} uses, ${hint}`, { errors });
  }
}

export function checkCallback({ settings }: Runtime, url: string | undefined): void {
  const origin = url === undefined ? undefined : new URL(url).origin;
  if (origin === undefined || settings.callbackAllowedOrigins.includes(origin)) return;
  const message = `${origin} is not among CALLBACK_ALLOWED_ORIGINS`;
  throw Refusal.ofFields("callback_not_allowed", [{ path: "callback_url", message }]);
}

/** The tools that the run could call, and why the others in its set are of no use to it. */
function siftTools({ catalog }: Runtime, resolved: ResolvedAgent, activeToolSet: string[], mode: Mode) {
  const { registry, toolbox } = catalog;
  const authority = { activeToolSet, mode, registry, pinned: resolved.pinned };
  const usable: string[] = [];
  const warnings: string[] = [];
  for (const tool of activeToolSet) {
    if (!gateOf(registry, tool)) warnings.push(`active_tool_set names ${quote(tool)}, which is not in the registry`);
    else if (!resolved.tools.has(tool)) continue;
    else if (isWithheldByMode(authority, tool))
      warnings.push(`tool ${tool} is withheld: it is external, and the run is ${mode}`);
    else if (toolbox.get(tool)?.available === false) warnings.push(`tool ${tool} is unavailable: its URL is not set`);
    else usable.push(tool);
  }
  const unavailable = activeToolSet.filter(
    (tool) => resolved.tools.has(tool) && toolbox.get(tool)?.available === false,
  );
  return { usable, unavailable, warnings: warnings.slice(0, MAX_TOOL_WARNINGS) };
}

async function withheldOutputs({ settings, http, tracing }: Runtime, mode: Mode, callbackUrl: string | undefined) {
  if (!everythingMustBeLocal(mode)) return [];
  const receivers = {
    HITL_GATEWAY_URL: settings.hitlGatewayUrl,
    EVENTS_URL: settings.eventsUrl,
    callback_url: callbackUrl,
  };
  const warnings: string[] = [];
  for (const [name, url] of Object.entries(receivers)) {
    if (url && !(await http.isLocal(url)))
      warnings.push(`delivery to ${name} is withheld: it is not local, and the run is ${mode}`);
  }
  if (await tracing.isWithheld(mode))
    warnings.push(`the trace is withheld: its collector is not local, and the run is ${mode}`);
  return warnings;
}

async function resolvePrompts({ prompts }: Runtime, { pinned }: ResolvedAgent, mode: Mode, warnings: string[]) {
  const resolved: [string, ResolvedPrompt][] = [];
  for (const [id, { prompt }] of pinned.agents) {
    if (typeof prompt === "string") continue;
    const { text, name, version, warning } = await prompts.resolve(prompt, mode);
    if (warning) warnings.push(warning);
    resolved.push([id, { text, name, version }]);
  }
  return resolved.length > 0 ? resolved : undefined;
}

function durabilityOf(
  { catalog }: Runtime,
  asked: Durability = "sync",
  tools: string[],
  warnings: string[],
): Durability {
  const action = tools.find((tool) => gateOf(catalog.registry, tool)?.effect !== "read");
  if (asked === "sync" || action === undefined) return asked;
  warnings.push(`durability is sync, not ${asked}: the run may call ${action}, which is not a read`);
  return "sync";
}

/** What a run can trust before it has read anything. Only the invoked agent's input can vouch: a model writes the others'. */
function trustAtStart(
  { pinned }: ResolvedAgent,
  invocation: Invocation,
  tenant: string,
  { trust, vouched = [], trustedInputs }: Lineage,
  hasAttachments: boolean,
): Partial<Events["invocation.accepted"]["detail"]> {
  const { untrusted_input, ...trusted } = invocation;
  const { input_trust } = agentOf(pinned);
  const variables = invocationVariables(trusted, tenant);
  const vouches = [
    ...[...pinned.agents.values()].flatMap((agent) => readVouches(agent.vouches ?? {}, variables)),
    ...vouched,
  ];
  return {
    tainted:
      trust?.isTainted || input_trust === "untrusted" || untrusted_input !== undefined || hasAttachments || undefined,
    tainted_by_memory: trust?.isTaintedByMemory || undefined,
    confidential: trust?.hasReadConfidential || undefined,
    input_trust,
    vouched: vouches.length > 0 ? vouches.slice(0, MAX_VOUCHED) : undefined,
    trusted_inputs: trustedInputs?.length ? trustedInputs.slice(-MAX_INHERITED_INPUTS) : undefined,
  };
}

/** A file's name is content, but its id and digest are not, so only the name is masked. */
function describeAttachments({ redactor }: Runtime, { attachments }: OpenRequest, redact: string[]) {
  return attachments?.map(
    ({ info }): AttachmentInfo => ({ ...info, name: info.name && redactor.with(redact).text(info.name) }),
  );
}

/** Works out what the run may do, or refuses it. It stores nothing. */
export async function planRun(
  runtime: Runtime,
  request: OpenRequest,
  resolved: ResolvedAgent,
  lineage: Lineage,
): Promise<Events["invocation.accepted"]> {
  const { callback_url: callbackUrl, ...asked } = request.invocation;
  const mode = strictestMode(asked.deployment_mode, runtime.settings.deploymentMode, lineage.mode);
  checkAgent(resolved, asked);
  await checkRequirements(runtime, resolved, asked);
  checkCallback(runtime, callbackUrl);
  checkModels(runtime, resolved, mode);
  const { limits, warnings: loosened } = tighten(agentOf(resolved.pinned).limits, asked.limits);
  const tools = siftTools(runtime, resolved, asked.active_tool_set, mode);
  const warnings = [
    ...request.warnings,
    ...loosened,
    ...tools.warnings,
    ...(await withheldOutputs(runtime, mode, callbackUrl)),
  ];
  if (mode !== asked.deployment_mode)
    warnings.push(`deployment_mode is ${mode}: the deployment, thread or original run is stricter`);
  const redact = [...new Set([...resolved.pinned.agents.values()].flatMap((agent) => agent.redact))];
  const requirements = [...(lineage.requirements ?? []), ...(asked.approval_requirements ?? [])];
  const [requestedBy, ...others] = new Set([lineage.requesters ?? [], asked.requested_by ?? []].flat());
  return {
    data: merge(asked, {
      attachments: describeAttachments(runtime, request, redact) ?? lineage.attachments,
      deployment_mode: mode,
      durability: durabilityOf(runtime, asked.durability, tools.usable, warnings),
      limits,
      approval_requirements: requirements.length > 0 ? requirements : undefined,
      subject_id: asked.subject_id ?? lineage.subjectId,
      requested_by: requestedBy,
      invoked_by: request.caller.keyName,
      warnings,
      unavailable_tools: tools.unavailable.length > 0 ? tools.unavailable : undefined,
    }),
    detail: {
      trace: runtime.tracing.newIds(request.traceparent),
      redact: redact.length > 0 ? redact : undefined,
      prompts: await resolvePrompts(runtime, resolved, mode, warnings),
      ...trustAtStart(
        resolved,
        merge(asked, { subject_id: asked.subject_id ?? lineage.subjectId, requested_by: requestedBy }),
        request.caller.tenant,
        lineage,
        request.attachments !== undefined,
      ),
      earlier_attachments: lineage.earlierAttachments?.length ? lineage.earlierAttachments : undefined,
      thread_facts: lineage.threadFacts,
      inherits: lineage.inherits || undefined,
      other_requesters: others.length > 0 ? others : undefined,
      unsettled: lineage.unsettled,
    },
  };
}
