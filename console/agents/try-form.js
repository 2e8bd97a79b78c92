/** @import { AgentDetail, Mode } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api, newId } from "../api/calls.js";
import { areaField, errorLine, ignoreEnter, readJson, readObject, selectField, textField } from "../ui/fields.js";
import { useDraft, useSubmit } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { folded, refusal } from "../ui/parts.js";
import { go, linkTo } from "../ui/router.js";
import { block, line } from "../ui/text.js";

/** @type {Mode[]} */
const MODES = ["cloud-connected", "self-hosted", "air-gapped"];

/** @param {import("../types.d.ts").View} label @param {boolean} isChecked @param {() => void} toggle */
const checkbox = (label, isChecked, toggle) =>
  html`<label class="check"><input type="checkbox" checked=${isChecked} onChange=${toggle} />${label}</label>`;

/** @param {{ agent: AgentDetail }} props */
export function TryForm({ agent }) {
  const { agent_id, execution_pattern, definition } = agent;
  // Made once, so that sending again after a lost answer joins the same run.
  const [id] = useState(() => newId("console"));
  const [{ draft }, change, forget] = useDraft(`try/${agent_id}`, { draft: "" });
  const [isJson, setJson] = useState(definition.input_schema !== undefined);
  // The run is real, so a tool that changes something is left for the user to turn on.
  const changing = agent.gates.filter(({ effect }) => effect !== "read").map(({ tool }) => tool);
  const [tools, setTools] = useState(agent.tools.filter((tool) => !changing.includes(tool)));
  const [mode, setMode] = useState("cloud-connected");
  const [thread, setThread] = useState("");
  const { value: input = null, error } = isJson && draft ? readJson(draft) : { value: draft, error: undefined };
  const [metadataDraft, setMetadataDraft] = useState("{}");
  const metadata = readObject(metadataDraft.trim() || "{}");
  const form = useSubmit(async () => {
    await api.invoke({
      ...{ invocation_id: id, correlation_id: id, causation_id: null, agent_id, execution_pattern, input },
      deployment_mode: /** @type {Mode} */ (mode),
      active_tool_set: tools,
      thread_id: thread.trim() || undefined,
      metadata: metadata.value,
    });
    forget();
    go(linkTo("runs", id));
  });
  const toolBoxes = agent.tools.map((tool) => {
    const isOn = tools.includes(tool);
    return checkbox(line(tool), isOn, () =>
      setTools(isOn ? tools.filter((other) => other !== tool) : [...tools, tool]),
    );
  });
  return html`<form class="stack" onSubmit=${form.submit} onKeyDown=${ignoreEnter}>
    ${areaField("Input", draft, (next) => change({ draft: next }), { required: true, class: isJson ? "mono" : "", "aria-invalid": Boolean(error) })}
    ${checkbox("Read this as JSON", isJson, () => setJson(!isJson))}
    ${errorLine(error)}
    ${definition.input_schema && folded("Input schema", block(definition.input_schema))}
    ${toolBoxes.length > 0 && html`<fieldset><legend class="label">Tools it may call. The run is real, so only those that read are ticked at first.</legend><div class="checks">${toolBoxes}</div></fieldset>`}
    <div class="pair">
      ${selectField(
        "Mode",
        mode,
        setMode,
        MODES.map((name) => [name, name]),
      )}
      ${textField("Thread id", thread, setThread, { placeholder: "Optional" })}
    </div>
    ${folded("Metadata", areaField("A JSON object, which a tool's fixed arguments may read", metadataDraft, setMetadataDraft, { class: "mono", "aria-invalid": Boolean(metadata.error) }))}
    ${errorLine(metadata.error && `Metadata: ${metadata.error}`)}
    ${refusal(form.error)}
    <button class="primary" disabled=${Boolean(error ?? metadata.error)} aria-busy=${form.isBusy}>Start the run</button>
  </form>`;
}
