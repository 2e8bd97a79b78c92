import { ConnectionError, RefusedError } from "../client/errors.ts";
import { ConfigurationError, messageOf, Refusal, type RefusalCode } from "../contract/errors.ts";
import { DatabaseUnavailable } from "../store/database.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { oneLine, type Terminal } from "./terminal.ts";

const HINTS: Partial<Record<RefusalCode, string>> = {
  unauthenticated:
    "Set SYNEDRIX_API_KEY to the secret of one of the service's API_KEYS. It reads them only when it starts, so restart it after a change.",
  forbidden: "To act as someone else, put their key in SYNEDRIX_API_KEY.",
  not_found: "Check the id, and that SYNEDRIX_URL and SYNEDRIX_API_KEY lead to the same service and tenant.",
};

function explain(error: unknown, command: string): { exit: ExitCode; code: string; message: string } {
  const message = messageOf(error);
  if (error instanceof UsageError) return { exit: EXIT.usage, code: "usage", message };
  if (error instanceof RefusedError)
    return { exit: EXIT.service, code: error.code, message: `${oneLine(message)}\n${HINTS[error.code] ?? ""}`.trim() };
  if (error instanceof ConnectionError) {
    const hint = `Start it with \`${command} serve\`, or set SYNEDRIX_URL to where it is.`;
    return { exit: EXIT.service, code: "unreachable", message: `${message}\n${hint}` };
  }
  const isFileError = error instanceof Error && "syscall" in error;
  if (isFileError || [ConfigurationError, DatabaseUnavailable, Refusal].some((kind) => error instanceof kind))
    return { exit: EXIT.failed, code: "configuration", message };
  return { exit: EXIT.failed, code: "internal_error", message: (error instanceof Error && error.stack) || message };
}

/** Only a fault of the program's own is shown with its stack. */
export function reportFailure(terminal: Terminal, error: unknown): ExitCode {
  const { exit, code, message } = explain(error, terminal.command);
  terminal.warn(message);
  terminal.data({ error: { code, message } });
  return exit;
}
