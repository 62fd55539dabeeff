// An HTTP proxy between Plimsoll and a real Nomad. It injects faults that Nomad cannot be made to produce.

import { once } from "node:events";
import { type Agent, type IncomingMessage, type ServerResponse, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Lab } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

export interface Faults {
  /** Changes the body of a reply, or a line of the event stream. */
  rewrite?: (body: string, path: string) => string;
  /** Changes the body of a request. */
  rewriteRequest?: (body: string, request: IncomingMessage) => string;
  /** Runs before a request is forwarded, and can delay it. Returning false drops the request. */
  beforeRequest?: (request: IncomingMessage) => Promise<boolean> | boolean;
  /** Runs after Nomad has handled a request, and can delay the response. Returning false drops the response. */
  beforeResponse?: (request: IncomingMessage) => Promise<boolean> | boolean;
  /** Returns a status and a body to send in place of Nomad's response, or undefined to forward the request. */
  respond?: (request: IncomingMessage, body: string) => [number, unknown] | undefined;
  /** Returns true to break the connection halfway through the response. */
  truncate?: (request: IncomingMessage) => boolean;
  /** Receives each event stream when it opens. */
  onStream?: (stream: EventStream) => void;
  /** A connection pool to share between proxies, so that they stay within Nomad's connection limit. */
  agent?: Agent;
}

/** An event stream that the proxy is forwarding to Plimsoll. */
export class EventStream {
  /** If true, no more events are forwarded, but the socket stays open. */
  isHung = false;

  constructor(private readonly outgoing: ServerResponse) {}

  cut(): void {
    this.outgoing.destroy();
  }

  /** Ends the stream the way Nomad before 1.11.2 drops a slow reader. Later releases leave the stream hanging. */
  overrun(): void {
    if (!this.outgoing.closed) this.outgoing.end("event dropped from buffer");
  }
}

export const isStream = (request: IncomingMessage): boolean => request.url?.startsWith("/v1/event/stream") ?? false;

/** Changes a request for all namespaces into one for this namespace, as if the cluster had no other jobs. */
export function limitToNamespace(request: IncomingMessage, namespace: string): void {
  request.url = request.url?.replace("namespace=*", `namespace=${namespace}`);
}

/**
 * Starts a proxy, and returns its address. If `nomad` is a function, the proxy acts as a load balancer: it sends each
 * request to the first server that accepts a connection, and responds with 503 if none does.
 */
export function startProxy(lab: Lab, nomad: Nomad | (() => Nomad[]), faults: Faults): Promise<string> {
  const forward = async (incoming: IncomingMessage, outgoing: ServerResponse) => {
    const body = await text(incoming);
    if (!((await faults.beforeRequest?.(incoming)) ?? true)) throw new Error("dropped");
    const [status, canned] = faults.respond?.(incoming, body) ?? [];
    if (status)
      return void outgoing.writeHead(status).end(typeof canned === "string" ? canned : JSON.stringify(canned));
    const sent = faults.rewriteRequest?.(body, incoming) ?? body;
    const length = sent === body ? {} : { "content-length": Buffer.byteLength(sent) };
    const headers = { ...incoming.headers, ...length, "accept-encoding": "identity" };
    const options = { method: incoming.method, headers, agent: faults.agent ?? false };
    const isBalancer = typeof nomad === "function";
    for (const { address } of isBalancer ? nomad() : [nomad]) {
      const upstream = request(address + incoming.url, options).end(sent);
      outgoing.on("close", () => upstream.on("error", () => undefined).destroy());
      try {
        const [reply] = (await once(upstream, "response")) as [IncomingMessage];
        return await forwardResponse(incoming, reply, outgoing, faults);
      } catch (error) {
        if (!isBalancer || (error as NodeJS.ErrnoException).code !== "ECONNREFUSED") throw error;
      }
    }
    outgoing.writeHead(503).end("no server is available");
  };
  return lab.serveHttp((incoming, outgoing) => void forward(incoming, outgoing).catch(() => outgoing.destroy()));
}

async function forwardResponse(
  incoming: IncomingMessage,
  reply: IncomingMessage,
  outgoing: ServerResponse,
  faults: Faults,
) {
  if (faults.beforeResponse && !(await faults.beforeResponse(incoming))) throw new Error("dropped");
  const nomadHeaders = Object.entries(reply.headers).filter(([name]) => name.startsWith("x-nomad-"));
  outgoing.writeHead(reply.statusCode ?? 502, Object.fromEntries(nomadHeaders));
  if (faults.truncate?.(incoming)) {
    const body = await text(reply);
    return void outgoing.write(body.slice(0, body.length / 2), () => outgoing.destroy());
  }
  const stream = isStream(incoming) ? new EventStream(outgoing) : undefined;
  if (stream) faults.onStream?.(stream);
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
