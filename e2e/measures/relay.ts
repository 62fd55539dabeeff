// Passes Nomad's replies on untouched, at any size. The proxy of the tests reads each, to be able to spoil it.

import { request } from "node:http";
import type { Lab } from "../support/fixtures.ts";

export interface Recorded {
  index: string;
  gzipped: Buffer;
}

/** Its address. `hear` is told of each request, and may answer in Nomad's place. */
export function relay(lab: Lab, address: string, hear: (path: string) => Recorded | undefined): Promise<string> {
  return lab.host(({ url = "", headers }, outgoing) => {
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
}
