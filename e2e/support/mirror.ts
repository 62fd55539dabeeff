// Holds a running server's mirror against a fresh listing.

import { isDeepStrictEqual } from "node:util";
import { type Lab, type Server, expect, getJson } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

type Fields = Record<string, unknown>;

const SHOWN = 10;

/** Waits until the two are equal. They are read one after the other, so the cluster must come to rest. */
export async function expectMirrored(lab: Lab, server: Server, nomad: Nomad, timeout?: number): Promise<void> {
  await expect(async () => {
    const { code, stdout, stderr } = await lab.run(["snapshot"], nomad.env);
    expect(code, stderr).toBe(0);
    const mirror = await getJson<Fields>(`${server.url}/api/v1/snapshot`);
    const listing = { ...(JSON.parse(stdout) as Fields), taken_at: mirror.taken_at };
    expect(differences(mirror, listing, "").slice(0, SHOWN), "where the mirror differs from Nomad").toEqual([]);
  }).toPass({ timeout: timeout ?? 30_000 });
}

/** A line for each, since a diff of two large clusters is too slow to make and too long to read. */
function differences(mirror: unknown, listing: unknown, path: string): string[] {
  if (isDeepStrictEqual(mirror, listing)) return [];
  const [ours, theirs] = [fields(mirror), fields(listing)];
  const names = ours && theirs ? [...new Set([...Object.keys(ours), ...Object.keys(theirs)])] : [];
  const within = names.flatMap((name) => differences(ours?.[name], theirs?.[name], `${path}/${name}`));
  const brief = (value: unknown) => JSON.stringify(value)?.slice(0, 200) ?? "nothing";
  return within.length ? within : [`${path}: ${brief(mirror)} in the mirror, ${brief(listing)} in Nomad`];
}

/** A list's entries go by their IDs, so that one that is missing does not put the rest out of step. */
function fields(value: unknown): Fields | undefined {
  if (!Array.isArray(value)) return value && typeof value === "object" ? (value as Fields) : undefined;
  const entries = value as ({ id?: string; job?: string; namespace?: string } | null)[];
  const name = (entry: (typeof entries)[number]) => entry?.id ?? (entry?.job && `${entry.namespace}:${entry.job}`);
  return Object.fromEntries(entries.map((entry, index) => [name(entry) ?? index, entry]));
}
