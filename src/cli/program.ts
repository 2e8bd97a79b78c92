import { createRequire } from "node:module";
import { Argument, Command, CommanderError, InvalidArgumentError } from "commander";
import { didYouMean, quote } from "../contract/wording.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { reportFailure } from "./failure.ts";
import { COMMAND_NAME, type Host, Terminal, visible } from "./terminal.ts";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

const EPILOGUE = `
Environment (also read from .env):
  SYNEDRIX_URL       the service that the commands talk to (http://127.0.0.1:8765)
  SYNEDRIX_API_KEY   their key, if the service has API_KEYS

Exit codes:
  0  done
  1  a run or a check failed, or a setting or file is wrong
  2  the command line is wrong
  3  the service could not be reached, or turned the request away
  4  no answer yet: the run has not ended, or some runs could not be replayed`;

/** Makes an action of a command. Its module is loaded only when it runs, which keeps `--help` quick. */
type Lazily = <Args extends unknown[]>(
  load: () => Promise<(terminal: Terminal, ...args: Args) => ExitCode | Promise<ExitCode>>,
) => (...args: Args) => Promise<void>;

function positive(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number over 0.");
}

function id(text: string): string {
  if (/^\.{0,2}$/.test(text)) throw new InvalidArgumentError("It is not an id.");
  return text;
}

function commaList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").flatMap((item) => item.trim() || [])];
}

function addAuthoring(program: Command, lazily: Lazily): void {
  program
    .command("init")
    .description("write a working registry, with test cases, to start from")
    .argument("[folder]", "where to put graphs/ and .env", ".")
    .action(lazily(async () => (await import("./init.ts")).init));
  const repeated = (text: string, earlier: string[] = []) => [...earlier, text];
  program
    .command("import")
    .description("write tools from the description of an API")
    .command("openapi")
    .description("print an OpenAPI 3.0 or 3.1 file's operations as http tools, for a person to review")
    .argument("<file>", "JSON or YAML, or - to read it from standard input")
    .option("--operation <id>", "only this operationId; may be repeated", repeated)
    .option("--tag <tag>", "only operations with this tag; may be repeated", repeated)
    .option("--prefix <name>", "what the variables' names start with (default: OPENAPI_ and the file's title)")
    .option("--header <header>", "a header for every tool, as 'Name: value'; may be repeated", repeated)
    .action(lazily(async () => (await import("./import.ts")).importOpenApi));
  program
    .command("validate")
    .description("check the settings, the registry, its code and its test cases, connecting to nothing")
    .action(lazily(async () => (await import("./validate.ts")).validate));
  program
    .command("test")
    .description("run the registry's *.test.yaml cases, with no model or database")
    .argument("[paths...]", "case files or folders (default: the registry's folder)")
    .option("--name <text>", "only cases whose name holds this text")
    .action(lazily(async () => (await import("./test.ts")).test));
  program
    .command("replay")
    .description("run recorded invocations against today's registry, and report where they would differ")
    .argument("[invocation_ids...]", "these runs (default: the latest that fit the filters)")
    .option("--agent <id>", "only this agent's runs")
    .option("--status <status>", "only runs in this status")
    .option("--since <when>", "only runs started since, as in 7d, 12h, 30m or 2027-01-31")
    .option("--limit <count>", "at most this many runs", positive, 1000)
    .action(lazily(async () => (await import("./replay.ts")).replay));
}

function addInvoke(program: Command, lazily: Lazily): void {
  program
    .command("invoke")
    .description("run an agent on the service, with live progress")
    .argument("<agent_id>", "the agent", id)
    .argument("<input>", "the user message, or - to read it from standard input")
    .option("--tools <names>", "the active tool set, as a comma list (default: no tool)", commaList)
    .option("--json-input", "read the input as JSON, not as text")
    .option("--mode <mode>", "cloud-connected, self-hosted or air-gapped (default: the loosest the service permits)")
    .option("--id <id>", "the invocation_id: the same request again joins the same run (default: a new one)", id)
    .option("--correlation-id <id>", "(default: the invocation_id)")
    .option("--causation-id <id>", "(default: none)")
    .option("--thread <id>", "continue this conversation")
    .option("--subject <id>", "whose personal data this is")
    .option("--requested-by <name>", "the person who asks, and so cannot approve")
    .option("--untrusted-input <text>", "text from a stranger, such as a ticket; it taints the run")
    .option("--attach <file>", "an image or a PDF for the model; may be repeated", (file, files: string[] = []) => [
      ...files,
      file,
    ])
    .option("--metadata <json>", "an object to echo, trace and take fixed arguments from")
    .option("--follow", "stay while the run waits for approval")
    .action(lazily(async () => (await import("./invoke.ts")).invoke));
}

function addApprovals(program: Command, lazily: Lazily): void {
  const approvals = program.command("approvals").description("list, read and decide approvals");
  const load = () => import("./approvals.ts");
  approvals
    .command("list", { isDefault: true })
    .description("list approvals, newest first")
    .option("--status <status>", "pending, approved, rejected, edited, resolved, expired, cancelled or all", "pending")
    .option("--limit <count>", "at most this many", positive, 50)
    .option("--mine", "only those that wait for you")
    // The default command is handed any word that names no command.
    .allowExcessArguments()
    .hook("preAction", ({ args: [word] }) => {
      const names = approvals.commands.map((command) => command.name());
      if (word !== undefined)
        throw new UsageError(`approvals takes ${names.join(", ")}, not ${quote(word)}${didYouMean(word, names)}.`);
    })
    .action(lazily(async () => (await load()).list));
  approvals
    .command("show")
    .description("show an approval with the conversation that led to it")
    .argument("<approval_id>", "the approval", id)
    .action(lazily(async () => (await load()).show));
  const deciding = (decision: "approve" | "reject" | "edit" | "resolve", description: string) =>
    approvals
      .command(decision)
      .description(description)
      .argument("<approval_id>", "the approval", id)
      .option("--comment <text>", "why; the model reads that of a rejected call")
      .option("--reviewer <name>", "who decides, for the record")
      .option("--reviewer-groups <names>", "the reviewer's groups, with commas between them; for a gateway's key")
      .option("--digest <digest>", "refuse unless this is the approval's digest; needed after an edit")
      .option("--no-wait", "do not wait for the run to end or pause again")
      .action(lazily(async () => (await load()).decider(decision)));
  deciding("approve", "let it go ahead");
  deciding("reject", "turn it down");
  deciding("edit", "let it go ahead with other arguments, or another value")
    .option("--arguments <json>", "for a tool call: all the arguments to run it with")
    .option("--value <json>", "for a node or an output");
  deciding(
    "resolve",
    "give the result of a call whose outcome is unknown, a graph's input, or the earlier call that a call is",
  ) //
    .option("--value <json>", "the result, the input, or the earlier call's id");
}

function addStops(program: Command, lazily: Lazily): void {
  program
    .command("stop")
    .description("stop a tool, an agent or the whole tenant on every replica; runs wait until it is lifted")
    .option("--tool <name>", "only calls of this tool", id)
    .option("--agent <id>", "only this agent, anywhere in the chain of delegation", id)
    .option("--all", "every tool call and model call of the key's tenant")
    .option("--reason <text>", "why, for the record")
    .option("--list", "list the stops in force, and make none")
    .action(lazily(async () => (await import("./stops.ts")).stop));
  program
    .command("resume")
    .description("lift a stop, so that the runs that wait for it go on")
    .argument("<stop_id>", "the stop, as stop or stop --list printed it", id)
    .action(lazily(async () => (await import("./stops.ts")).resume));
}

function addReports(program: Command, lazily: Lazily): void {
  const report = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .option("--from <when>", "from then on, as in 7d, 12h, 30m or 2027-01-31")
      .option("--to <when>", "only before then");
  report("usage", "sum model calls, tokens and cost")
    .option("--group-by <group>", "agent_id, model or day", "agent_id")
    .action(lazily(async () => (await import("./reports.ts")).usage));
  report("actions", "list actions across runs, newest first")
    .option("--tool <name>", "only calls of this tool", id)
    .option("--status <status>", "pending, succeeded, failed, rejected or unknown")
    .option("--agent <id>", "only calls that this agent made", id)
    .option("--subject <id>", "only in this subject's runs", id)
    .option("--limit <count>", "at most this many", positive, 50)
    .action(lazily(async () => (await import("./reports.ts")).actions));
}

function addDeliveries(program: Command, lazily: Lazily): void {
  const deliveries = program.command("deliveries").description("list a run's webhooks, and send one again");
  deliveries
    .command("list")
    .description("list a run's callbacks and webhooks, with their last answers")
    .argument("<invocation_id>", "the run", id)
    .action(lazily(async () => (await import("./deliveries.ts")).list));
  deliveries
    .command("retry")
    .description("send one again, under the same id")
    .argument("<invocation_id>", "the run", id)
    .argument("<delivery_id>", "the delivery, as deliveries list printed it", id)
    .action(lazily(async () => (await import("./deliveries.ts")).retry));
}

function addOperating(program: Command, lazily: Lazily): void {
  const audit = program.command("audit").description("export a run's hash chain, and check it offline");
  audit
    .command("export")
    .description("print a run's chain as JSON")
    .argument("<invocation_id>", "the run", id)
    .action(lazily(async () => (await import("./audit.ts")).exportChain));
  audit
    .command("keys")
    .description("print the service's public signing keys, for verify's --jwks")
    .action(lazily(async () => (await import("./audit.ts")).printKeys));
  audit
    .command("verify")
    .description("recompute an exported chain, with no service or database")
    .argument("<file>", "the export, or - to read it from standard input")
    .option("--head <audit_head>", "the audit_head that was stored elsewhere when the run ended")
    .option("--jwks <file>", "what audit keys printed: check the receipt, and print the actions that it proves")
    .option(
      "--receipt <receipt>",
      "the receipt that you kept, or a file with it or its envelope (default: the export's)",
    )
    .action(lazily(async () => (await import("./audit.ts")).verifyChain));
  program
    .command("doctor")
    .description("try the database, each model and tool, and Langfuse, and say how to mend what fails")
    .action(lazily(async () => (await import("./doctor.ts")).doctor));
  program
    .command("keygen")
    .description("make a secret, as a line for .env")
    .addArgument(new Argument("[kind]", "what for").choices(["api", "webhook", "encryption", "signing"]).default("api"))
    .option("--name <name>", "the name of an API key, or the id of an encryption or signing key")
    .option("--roles <roles>", "of an API key: invoker (default), approver, auditor, admin", commaList)
    .option("--groups <groups>", "of an API key: those that its votes count for", commaList)
    .option("--tenant <tenant>", "of an API key")
    .action(lazily(async () => (await import("./keygen.ts")).keygen));
  program
    .command("migrate")
    .description("bring the database's schema up to date, as serve does when it starts")
    .action(lazily(async () => (await import("./database.ts")).migrateDatabase));
  program
    .command("rekey")
    .description("rewrite all stored content under the first of ENCRYPTION_KEYS")
    .action(lazily(async () => (await import("./database.ts")).rekey));
}

function createProgram(host: Host, lazily: Lazily): Command {
  const program = new Command(COMMAND_NAME)
    .description("Runs LangGraph.js agents behind one gate, on PostgreSQL.")
    .version(version)
    .option("--json", "print one JSON value on standard output, and no progress")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: host.stdout, writeErr: (text) => host.stderr(visible(text)), outputError() {} })
    .addHelpText("after", EPILOGUE)
    .exitOverride();
  program
    .command("serve")
    .description("start the service")
    .option("--watch", "load the registry again when it changes, keeping the last good one")
    .action(lazily(async () => (await import("./serve.ts")).serve));
  program
    .command("demo")
    .description("see the service at work, with nothing to set up")
    .action(
      lazily(async () => async () => {
        await (await import("./demo.ts")).demo();
        return EXIT.ok;
      }),
    );
  for (const add of [addAuthoring, addInvoke, addApprovals, addStops, addReports, addDeliveries, addOperating])
    add(program, lazily);
  return program;
}

/** Runs one command line. It never rejects, and leaves ending the process to its caller. */
export async function run(argv: string[], host: Host): Promise<ExitCode> {
  let code: ExitCode = EXIT.ok;
  const terminal = () => new Terminal(host, program.opts().json === true);
  const program: Command = createProgram(host, (load) => async (...args) => {
    code = await (await load())(terminal(), ...args);
  });
  try {
    await program.parseAsync(argv, { from: "user" });
    return code;
  } catch (error) {
    if (!(error instanceof CommanderError)) return reportFailure(terminal(), error);
    if (error.exitCode === 0) return EXIT.ok;
    if (error.code === "commander.help")
      return reportFailure(terminal(), new UsageError("Name one of these commands."));
    return reportFailure(terminal(), new UsageError(`${error.message}\nAdd --help to see what it takes.`));
  }
}
