import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

const READY_FOR_QUERY = Buffer.from("Z\0\0\0\x05I");

export interface SeenCommit {
  invocationId: string;
  /** Of its last event. */
  seq: number;
  types: string[];
}

type SentCommit = { id: string; invocation_id?: string; seq: number; links: string };

/** How to read the commits out of the parameters of each function that stores them. */
const READERS: Record<string, (parameters: Buffer[]) => SentCommit[]> = {
  commit: ([json]) => JSON.parse(String(json)),
  append: ([id, , , seq, , links]) => [{ id: String(id), seq: Number(String(seq)), links: String(links) }],
};

/** What becomes of a statement that stores commits. Undefined lets it through. */
export type Fate =
  | undefined
  /** PostgreSQL answers with an ordinary error, and stores nothing. */
  | "error"
  | {
      /** `before` it reaches PostgreSQL, or `after` it has committed, the statement is lost. */
      lose: "before" | "after";
      /** Leaves the connection open and silent. Otherwise it is closed. */
      hangs?: boolean;
      onLost?(): void;
    };

/** A TCP proxy in front of a test database, which reads enough of the wire protocol to spot the runtime's commits. */
export async function startCommitProxy(databaseUrl: string) {
  const target = new URL(databaseUrl);
  const sockets = new Set<Socket>();
  const invocationIds = new Map<string, string>();
  let isReachable = true;
  let judge: (commits: SeenCommit[]) => Fate = () => undefined;

  function seen(commits: SentCommit[]): SeenCommit[] {
    return commits.map(({ id, invocation_id, seq, links }) => {
      if (invocation_id) invocationIds.set(id, invocation_id);
      const types = links.split(",").map((link) => link.split(" ")[0] ?? "");
      return { invocationId: invocationIds.get(id) ?? id, seq, types };
    });
  }

  const server = createServer({ noDelay: true }, (client) => {
    if (!isReachable) return void client.destroy();
    const upstream = connect({ host: target.hostname, port: Number(target.port || 5432), noDelay: true });
    for (const socket of [client, upstream]) {
      sockets.add(socket.on("error", () => {}));
      socket.on("close", () => {
        sockets.delete(socket);
        client.end();
        upstream.end();
      });
    }
    relay(client, upstream, (commits) => judge(seen(commits)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url: Object.assign(new URL(databaseUrl), { host, search: "" }).href,
    intercept(next: typeof judge) {
      judge = next;
    },
    setReachable(next: boolean) {
      isReachable = next;
      if (!next) for (const socket of sockets) socket.destroy();
    },
    async close() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

function relay(client: Socket, upstream: Socket, fateOf: (commits: SentCommit[]) => Fate): void {
  let read: (typeof READERS)[string] | undefined;
  let loss: Exclude<Fate, undefined | "error"> | undefined;
  let reply = Buffer.alloc(0);
  const lose = () => {
    loss?.onLost?.();
    if (!loss?.hangs) client.destroy();
  };
  onMessages(client, (type, message) => {
    if (type === "P") read = READERS[/select synedrix\.(\w+)\(/.exec(String(message))?.[1] ?? ""];
    if (type === "B" && read) {
      const parameters = parametersOf(message);
      const fate = fateOf(read(parameters));
      if (fate === "error") parameters[0]?.write("!");
      else loss = fate;
      if (loss?.lose === "before") lose();
    }
    if (loss?.lose !== "before") upstream.write(message);
  });
  upstream.on("data", (chunk) => {
    if (!loss) return void client.write(chunk);
    reply = Buffer.concat([reply, chunk]);
    if (reply.subarray(-READY_FOR_QUERY.length).equals(READY_FOR_QUERY)) lose();
  });
}

function onMessages(client: Socket, listener: (type: string, message: Buffer) => void): void {
  let unread = Buffer.alloc(0);
  // The first message alone has no type.
  let typeLength = 0;
  client.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= typeLength + 4 && unread.length >= typeLength + unread.readInt32BE(typeLength)) {
      const message = unread.subarray(0, typeLength + unread.readInt32BE(typeLength));
      unread = unread.subarray(message.length);
      listener(message.toString("latin1", 0, typeLength), message);
      typeLength = 1;
    }
  });
}

/** A Bind message holds two names, a list of formats, the number of parameters, and then each with its length. */
function parametersOf(bind: Buffer): Buffer[] {
  const formatsAt = bind.indexOf(0, bind.indexOf(0, 5) + 1) + 1;
  const countAt = formatsAt + 2 + 2 * bind.readInt16BE(formatsAt);
  let at = countAt + 2;
  return Array.from({ length: bind.readInt16BE(countAt) }, () => {
    const start = at + 4;
    // The length of a null is -1.
    at = start + Math.max(bind.readInt32BE(at), 0);
    return bind.subarray(start, at);
  });
}
