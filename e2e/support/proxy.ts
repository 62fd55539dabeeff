// Stands between Plimsoll and a real Nomad, for the faults that Nomad cannot be asked to have.

import { once } from "node:events";
import { type Agent, type IncomingMessage, type ServerResponse, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Lab } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

export interface Faults {
  /** Changes the body of a reply, or a line of the event stream. */
  rewrite?: (body: string, path: string) => string;
  /** Holds a request back for as long as its promise is pending. If that gives false, the request is dropped. */
  gate?: (request: IncomingMessage) => Promise<boolean> | boolean;
  /** The same for the reply, once Nomad has acted on the request. */
  exit?: (request: IncomingMessage) => Promise<boolean> | boolean;
  /** Answers in Nomad's place, with a status and a body, where it gives any. */
  answer?: (request: IncomingMessage, body: string) => [number, unknown] | undefined;
  /** Whether the connection breaks halfway through the reply. */
  sever?: (request: IncomingMessage) => boolean;
  /** Is handed each event stream as it opens. */
  tap?: (stream: Stream) => void;
  /** Shared between proxies, to keep them within Nomad's limit on connections. */
  agent?: Agent;
}

/** An event stream on its way to Plimsoll. */
export class Stream {
  /** Nothing more gets through, and the socket stays open. */
  isHung = false;

  constructor(private readonly outgoing: ServerResponse) {}

  cut(): void {
    this.outgoing.destroy();
  }

  /** How Nomad before 1.11.2 drops a reader that has fallen behind. Later ones leave it hanging. */
  overrun(): void {
    if (!this.outgoing.closed) this.outgoing.end("event dropped from buffer");
  }
}

export const isStream = (request: IncomingMessage): boolean => request.url?.startsWith("/v1/event/stream") ?? false;

/**
 * The proxy's address. Given a function, it is a load balancer: each request goes to the first of those servers that
 * takes a connection, and gets a 503 if none does.
 */
export function proxy(lab: Lab, nomad: Nomad | (() => Nomad[]), faults: Faults): Promise<string> {
  const forward = async (incoming: IncomingMessage, outgoing: ServerResponse) => {
    const body = await text(incoming);
    if (!((await faults.gate?.(incoming)) ?? true)) throw new Error("dropped");
    const [status, canned] = faults.answer?.(incoming, body) ?? [];
    if (status)
      return void outgoing.writeHead(status).end(typeof canned === "string" ? canned : JSON.stringify(canned));
    const headers = { ...incoming.headers, "accept-encoding": "identity" };
    const options = { method: incoming.method, headers, agent: faults.agent ?? false };
    const isBalancer = typeof nomad === "function";
    for (const { address } of isBalancer ? nomad() : [nomad]) {
      const upstream = request(address + incoming.url, options).end(body);
      outgoing.on("close", () => upstream.on("error", () => undefined).destroy());
      try {
        const [reply] = (await once(upstream, "response")) as [IncomingMessage];
        return await relay(incoming, reply, outgoing, faults);
      } catch (error) {
        if (!isBalancer || (error as NodeJS.ErrnoException).code !== "ECONNREFUSED") throw error;
      }
    }
    outgoing.writeHead(503).end("no server is available");
  };
  return lab.host((incoming, outgoing) => void forward(incoming, outgoing).catch(() => outgoing.destroy()));
}

async function relay(incoming: IncomingMessage, reply: IncomingMessage, outgoing: ServerResponse, faults: Faults) {
  if (faults.exit && !(await faults.exit(incoming))) throw new Error("dropped");
  const nomads = Object.entries(reply.headers).filter(([name]) => name.startsWith("x-nomad-"));
  outgoing.writeHead(reply.statusCode ?? 502, Object.fromEntries(nomads));
  if (faults.sever?.(incoming)) {
    const body = await text(reply);
    return void outgoing.write(body.slice(0, body.length / 2), () => outgoing.destroy());
  }
  const stream = isStream(incoming) ? new Stream(outgoing) : undefined;
  if (stream) faults.tap?.(stream);
  const isOpen = () => !stream?.isHung && !outgoing.writableEnded;
  const rewrite = (body: string) => faults.rewrite?.(body, incoming.url ?? "") ?? body;
  let pending = "";
  for await (const chunk of reply.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = (pending + chunk).split("\n");
    pending = lines.pop() ?? "";
    if (isOpen()) lines.forEach((line) => outgoing.write(`${rewrite(line)}\n`));
  }
  if (isOpen()) outgoing.end(rewrite(pending));
}
