// Stands between Plimsoll and a real Nomad, for the faults that Nomad cannot be asked to have.

import { once } from "node:events";
import { type Agent, type IncomingMessage, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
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
  /** Shared between proxies, to keep them within Nomad's limit on connections. */
  agent?: Agent;
}

/** The proxy's address. */
export async function proxy(lab: Lab, nomad: Nomad, faults: Faults): Promise<string> {
  const rewrite = (body: string, path: string) => faults.rewrite?.(body, path) ?? body;
  const server = createServer((incoming, outgoing) => {
    const path = incoming.url ?? "";
    const forward = async () => {
      const body = await text(incoming);
      if (!((await faults.gate?.(incoming)) ?? true)) throw new Error("dropped");
      const [status, canned] = faults.answer?.(incoming, body) ?? [];
      if (status)
        return void outgoing.writeHead(status).end(typeof canned === "string" ? canned : JSON.stringify(canned));
      const headers = { ...incoming.headers, "accept-encoding": "identity" };
      const upstream = request(nomad.address + path, {
        method: incoming.method,
        headers,
        agent: faults.agent ?? false,
      }).end(body);
      outgoing.on("close", () => upstream.on("error", () => undefined).destroy());
      const [reply] = (await once(upstream, "response")) as [IncomingMessage];
      if (faults.exit && !(await faults.exit(incoming))) throw new Error("dropped");
      outgoing.writeHead(reply.statusCode ?? 502, { "X-Nomad-Index": reply.headers["x-nomad-index"] ?? "0" });
      let pending = "";
      for await (const chunk of reply.setEncoding("utf8") as AsyncIterable<string>) {
        const lines = (pending + chunk).split("\n");
        pending = lines.pop() ?? "";
        lines.forEach((line) => outgoing.write(`${rewrite(line, path)}\n`));
      }
      outgoing.end(rewrite(pending, path));
    };
    forward().catch(() => outgoing.destroy());
  });
  // Node would close an idle connection after five seconds, and reset a request that was just setting out on it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.atEnd(() => {
    server.close().closeAllConnections();
    return Promise.resolve();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
