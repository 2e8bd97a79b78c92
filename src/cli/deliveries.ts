import type { Delivery } from "../contract/records.ts";
import { connect } from "./connect.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { counted, oneLine, type Terminal } from "./terminal.ts";

function describeDelivery({ delivery_id, type, target, status, attempts, last_answer }: Delivery): string {
  const answer = last_answer ? `; last: ${last_answer.error ?? `HTTP ${last_answer.status}`}` : "";
  return oneLine(`${delivery_id}  ${type} to ${target}: ${status} (${counted(attempts, "attempt")}${answer})`);
}

export async function list(terminal: Terminal, invocationId: string): Promise<ExitCode> {
  const items: Delivery[] = [];
  for await (const item of connect(terminal.host).listDeliveries(invocationId)) items.push(item);
  if (items.length > 0) terminal.say(items.map(describeDelivery).join("\n"));
  else terminal.note("This run has sent no callback or webhook.");
  terminal.data({ items });
  return EXIT.ok;
}

export async function retry(terminal: Terminal, invocationId: string, deliveryId: string): Promise<ExitCode> {
  const delivery = await connect(terminal.host).retryDelivery(invocationId, deliveryId);
  terminal.say(describeDelivery(delivery));
  terminal.note("It is being sent again. `deliveries list` shows how that went.");
  terminal.data(delivery);
  return EXIT.ok;
}
