// Times requests and views, and polls a page as a browser without a WebSocket does.

import { once } from "node:events";
import { Agent, type IncomingMessage, get } from "node:http";
import { setTimeout } from "node:timers/promises";
import { type Lab, OPERATOR_KEY, type Server, expect } from "../../support/fixtures.ts";
import { median, repeat } from "../../support/stats.ts";
import { Viewer } from "../../support/viewer.ts";

/** As in the front end. */
const POLL_INTERVAL = 800;

export async function timeRequest(url: string, headers: Record<string, string> = {}): Promise<number> {
  const startedAt = performance.now();
  const response = await fetch(url, { headers: { "Accept-Encoding": "identity", ...headers } });
  await response.arrayBuffer();
  expect(response.status, url).toBe(200);
  return performance.now() - startedAt;
}

export async function medianRequestTime(url: string, rounds = 5, headers?: Record<string, string>): Promise<number> {
  return median(await repeat(rounds, () => timeRequest(url, headers)));
}

/** Opens a page that nobody else has open, so that nothing is cached. Returns its first view, with the time for it. */
export async function openView(lab: Lab, server: Server, link: string): Promise<{ ms: number; view: string }> {
  const startedAt = performance.now();
  const viewer = await Viewer.open(lab, server, link);
  const view = await new Promise<Buffer>((done) =>
    viewer.firstView ? done(viewer.firstView) : (viewer.listener = done),
  );
  const ms = performance.now() - startedAt;
  await once(viewer.socket.end(), "close");
  return { ms, view: view.toString() };
}

export async function operatorCookie(url: string): Promise<Record<string, string>> {
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ key: OPERATOR_KEY });
  const response = await fetch(`${url}/api/v1/session`, { method: "POST", headers, body });
  return { Cookie: response.headers.getSetCookie()[0].split(";")[0] };
}

export async function heapMemory({ url }: Server): Promise<number> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return Number(/^plimsoll_heap_allocated_bytes (\S+)$/m.exec(metrics)?.[1]) / 2 ** 20;
}

/** Starts pollers, spread over the pages. The returned function stops them, and counts their responses by status. */
export function startPollers({ url }: Server, links: string[], count: number): () => Promise<Record<number, number>> {
  const agent = new Agent({ keepAlive: true, maxFreeSockets: count });
  const statuses: Record<number, number> = {};
  let isStopped = false;
  const poll = async (index: number) => {
    const address = `${url}/api/v1/view?link=${encodeURIComponent(links[index % links.length])}`;
    await setTimeout((POLL_INTERVAL * index) / count);
    for (let etag = ""; !isStopped; await setTimeout(POLL_INTERVAL)) {
      const request = get(address, { agent, headers: { "Accept-Encoding": "gzip", "If-None-Match": etag } });
      const [response] = (await once(request, "response")) as [IncomingMessage];
      await once(response.resume(), "end");
      etag = response.headers.etag ?? etag;
      statuses[response.statusCode ?? 0] = (statuses[response.statusCode ?? 0] ?? 0) + 1;
    }
  };
  const pollers = Promise.all(Array.from({ length: count }, (_, index) => poll(index)));
  return async () => {
    isStopped = true;
    await pollers;
    agent.destroy();
    return statuses;
  };
}
