// A Nomad of ten thousand nodes takes longer to fill than a benchmark may run, so a real one's replies are replayed
// several times over. The first copy is the real cluster, whose events and other replies are passed on.

import { hash } from "node:crypto";
import { gzipSync } from "node:zlib";
import type { Lab } from "../support/fixtures.ts";
import { type Recorded, relay } from "./relay.ts";

const LIST = /^\/v1\/(nodes|jobs|allocations|deployments)(?!.*prefix=)(\?|$)/;
const DETAIL = /^\/v1\/(node\/[\da-f-]{36}$|job\/[^/]+$)/;

const uuid = (seed: string) => hash("md5", seed).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

/** Gives IDs, nodes and services other names. A system job stays one job, on all the nodes. */
function renamed(text: string, copy: number): string {
  if (copy === 0) return text;
  return text
    .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, (id) => uuid(id + copy))
    .replace(/\b(dc\d-[a-z]+-\d{4}|(?:api|web|worker|cache|search|queue)-\d{3})\b/g, `$&-${copy}`);
}

/** Records the lists and details among `paths`. It gives the replay's address, and the paths of a start there. */
export async function replay(lab: Lab, address: string, paths: string[], times: number) {
  const [copies, replies] = [[...Array(times).keys()], new Map<string, Recorded>()];
  for (const path of paths.filter((path) => LIST.test(path) || DETAIL.test(path))) {
    const response = await fetch(address + path);
    const [index, text] = [response.headers.get("X-Nomad-Index") ?? "", await response.text()];
    if (LIST.test(path)) {
      const entries = (JSON.parse(text) as object[]).map((entry) => JSON.stringify(entry));
      const all = new Set(copies.flatMap((copy) => entries.map((entry) => renamed(entry, copy))));
      replies.set(path, { index, gzipped: gzipSync(`[${[...all].join()}]`) });
    } else {
      copies.forEach((copy) => replies.set(renamed(path, copy), { index, gzipped: gzipSync(renamed(text, copy)) }));
    }
  }
  return {
    address: await relay(lab, address, (path) => replies.get(path)),
    paths: [...replies.keys(), ...paths.filter((path) => !replies.has(path))],
  };
}
