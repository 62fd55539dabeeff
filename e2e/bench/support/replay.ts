// Simulates a larger cluster by repeating a real cluster's responses under other names. A real Nomad of 10,000 nodes
// needs too long to fill. The first repetition is the real cluster, whose events are forwarded.

import { hash } from "node:crypto";
import { gzipSync } from "node:zlib";
import type { Lab } from "../../support/fixtures.ts";
import { type RecordedResponse, startRelay } from "./relay.ts";

const LIST = /^\/v1\/(nodes|jobs|allocations|deployments)(?!.*prefix=)(\?|$)/;
const DETAIL = /^\/v1\/(node\/[\da-f-]{36}$|job\/[^/]+$)/;
const JOB_ALLOCS = /^\/v1\/job\/[^/]+\/allocations/;

export const uuid = (seed: string) => hash("md5", seed).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

/** Gives IDs, nodes and services new names. A system job keeps its name, so it stays one job on all nodes. */
function renamed(text: string, repetition: number): string {
  if (repetition === 0) return text;
  return text
    .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, (id) => uuid(id + repetition))
    .replace(/\b(dc\d-[a-z]+-\d{4}|(?:api|web|worker|cache|search|queue)-\d{3})\b/g, `$&-${repetition}`);
}

/** Records the responses to `paths`. Returns the replay's address, and the paths that Plimsoll requests from it.
 * A run reads back what it writes, so it needs the `real` nodes and jobs of the first repetition. */
export async function startReplay(
  lab: Lab,
  address: string,
  paths: string[],
  times: number,
  first: "recorded" | "real" = "recorded",
) {
  const repetitions = [...Array(times).keys()];
  const replies = new Map<string, RecordedResponse>();
  for (const path of paths.filter((path) => [LIST, DETAIL, JOB_ALLOCS].some((kind) => kind.test(path)))) {
    const response = await fetch(address + path);
    const index = response.headers.get("X-Nomad-Index") ?? "";
    const text = await response.text();
    const isOfSystemJob = renamed(path, 1) === path;
    if (LIST.test(path) || (JOB_ALLOCS.test(path) && isOfSystemJob)) {
      const entries = (JSON.parse(text) as object[]).map((entry) => JSON.stringify(entry));
      const all = new Set(repetitions.flatMap((repetition) => entries.map((entry) => renamed(entry, repetition))));
      replies.set(path, { index, gzipped: gzipSync(`[${[...all].join()}]`) });
    } else {
      repetitions
        .filter((repetition) => first === "recorded" || renamed(path, repetition) !== path)
        .forEach((repetition) =>
          replies.set(renamed(path, repetition), { index, gzipped: gzipSync(renamed(text, repetition)) }),
        );
    }
  }
  return {
    address: await startRelay(lab, address, (path) => replies.get(path)),
    paths: [...replies.keys(), ...paths.filter((path) => !replies.has(path))],
  };
}
