// A proxy that streams Nomad's responses unchanged. The tests' fault proxy decodes them, which is too slow here.

import { request } from "node:http";
import type { Lab } from "../../support/fixtures.ts";

export interface RecordedResponse {
  index: string;
  gzipped: Buffer;
}

/** Starts the proxy, and returns its address. `onRequest` sees each path, and can return a recorded response. */
export function startRelay(
  lab: Lab,
  address: string,
  onRequest: (path: string) => RecordedResponse | undefined,
): Promise<string> {
  return lab.serveHttp((incoming, outgoing) => {
    const { url = "", method, headers } = incoming;
    const reply = onRequest(url);
    if (reply)
      return void outgoing
        .writeHead(200, { "X-Nomad-Index": reply.index, "Content-Encoding": "gzip" })
        .end(reply.gzipped);
    const upstream = request(address + url, { agent: false, method, headers }, (response) => {
      response
        .on("error", () => outgoing.destroy())
        .pipe(outgoing.writeHead(response.statusCode ?? 502, response.headers));
    });
    incoming.pipe(upstream.on("error", () => outgoing.destroy()));
    outgoing.on("close", () => upstream.destroy());
  });
}
