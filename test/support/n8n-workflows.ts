import { readdirSync, readFileSync } from "node:fs";

const FOLDER = new URL("../../examples/n8n/", import.meta.url);

export interface WorkflowNode {
  name: string;
  type: string;
  parameters: ReturnType<typeof JSON.parse>;
  credentials?: Record<string, { id: string; name: string }>;
}

export interface Workflow {
  id: string;
  nodes: WorkflowNode[];
  connections: Record<string, { main: { node: string }[][] }>;
}

/** The workflows in examples/n8n by file name, with each of `addresses` replaced as an operator would. */
export function shippedWorkflows(addresses: Record<string, string> = {}): Record<string, Workflow> {
  const read = (file: string) =>
    Object.entries(addresses).reduce(
      (text, [shipped, actual]) => text.replaceAll(shipped, actual),
      readFileSync(new URL(file, FOLDER), "utf8"),
    );
  return Object.fromEntries(readdirSync(FOLDER).map((file) => [file.replace(".json", ""), JSON.parse(read(file))]));
}

export function nodeOf(workflow: Workflow, name: string): WorkflowNode {
  const node = workflow.nodes.find((candidate) => candidate.name === name);
  if (!node) throw new Error(`The workflow ${workflow.id} has no node "${name}".`);
  return node;
}

/** What n8n's Crypto credential holds, and the same bytes as the runtime's WEBHOOK_SECRET. */
export const SIGNING_KEY = "0123456789abcdef".repeat(4);
export const WEBHOOK_SECRET = `whsec_${btoa(SIGNING_KEY)}`;

/** Text that a model could put in an argument, and that Slack, a browser or n8n would take for more than text. */
export const MARKUP = '<!channel> <a href="x">é & ü</a> {{ 6 * 7 }} $& \u202e';
