// Compares a running server's mirror with a snapshot that is read directly from Nomad.

import { isDeepStrictEqual } from "node:util";
import { type Lab, type Server, expect, getJson } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

type Fields = Record<string, unknown>;

const MAX_DIFFERENCES_SHOWN = 10;

/**
 * Waits until the mirror equals Nomad's state. They are read one after the other, so the cluster must stop changing.
 */
export async function expectMirrored(lab: Lab, server: Server, nomad: Nomad, timeout?: number): Promise<void> {
  await expect(async () => {
    const { code, stdout, stderr } = await lab.run(["snapshot"], nomad.env);
    expect(code, stderr).toBe(0);
    const mirror = await getJson<Fields>(`${server.url}/api/v1/snapshot`);
    const listing = { ...(JSON.parse(stdout) as Fields), taken_at: mirror.taken_at };
    expect(
      differences(mirror, listing, "").slice(0, MAX_DIFFERENCES_SHOWN),
      "where the mirror differs from Nomad",
    ).toEqual([]);
  }).toPass({ timeout: timeout ?? 30_000 });
}

/** Returns one line for each difference. A full diff of two large clusters is too slow to make and too long to read. */
function differences(mirror: unknown, listing: unknown, path: string): string[] {
  if (isDeepStrictEqual(mirror, listing)) return [];
  const mirrorFields = fields(mirror);
  const nomadFields = fields(listing);
  const names =
    mirrorFields && nomadFields ? [...new Set([...Object.keys(mirrorFields), ...Object.keys(nomadFields)])] : [];
  const nested = names.flatMap((name) => differences(mirrorFields?.[name], nomadFields?.[name], `${path}/${name}`));
  const abbreviate = (value: unknown) => JSON.stringify(value)?.slice(0, 200) ?? "nothing";
  return nested.length ? nested : [`${path}: ${abbreviate(mirror)} in the mirror, ${abbreviate(listing)} in Nomad`];
}

/** Turns a value into named fields. List entries are keyed by ID, so one missing entry does not shift the others. */
function fields(value: unknown): Fields | undefined {
  if (!Array.isArray(value)) return value && typeof value === "object" ? (value as Fields) : undefined;
  const entries = value as ({ id?: string; job?: string; namespace?: string } | null)[];
  const name = (entry: (typeof entries)[number]) => entry?.id ?? (entry?.job && `${entry.namespace}:${entry.job}`);
  return Object.fromEntries(entries.map((entry, index) => [name(entry) ?? index, entry]));
}
