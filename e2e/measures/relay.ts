// Passes Nomad's replies on untouched, at any size. The proxy of the tests reads each, to be able to spoil it.

import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import type { Lab } from "../support/fixtures.ts";

export interface Recorded {
  index: string;
  gzipped: Buffer;
}

/** Its address. `hear` is told of each request, and may answer in Nomad's place. */
export async function relay(lab: Lab, address: string, hear: (path: string) => Recorded | undefined): Promise<string> {
  const server = createServer(({ url = "", headers }, outgoing) => {
    const reply = hear(url);
    if (reply)
      return void outgoing
        .writeHead(200, { "X-Nomad-Index": reply.index, "Content-Encoding": "gzip" })
        .end(reply.gzipped);
    const upstream = request(address + url, { agent: false, headers }, (answer) => {
      answer.on("error", () => outgoing.destroy()).pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    upstream.on("error", () => outgoing.destroy()).end();
    outgoing.on("close", () => upstream.destroy());
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.atEnd(() => Promise.resolve(server.close().closeAllConnections()));
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
