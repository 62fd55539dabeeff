// Reads the results of the placement check from a Plimsoll server.

import type { Fit } from "../support/api-types.ts";
import { type Lab, getJson, waitUntilReady } from "../support/fixtures.ts";
import type { Env } from "../support/process.ts";

/** A Plimsoll server that has loaded the cluster, with a cache of its responses. */
export class FitClient {
  private readonly cache = new Map<string, Fit>();

  private constructor(
    private readonly url: string,
    readonly close: () => Promise<unknown>,
  ) {}

  static async start(lab: Lab, env: Env): Promise<FitClient> {
    const { url, child } = await lab.serve(env, "--read-only");
    await waitUntilReady(url);
    return new FitClient(url, () => child.stop());
  }

  async fit(job: string): Promise<Fit> {
    const fit = this.cache.get(job) ?? (await getJson<Fit>(`${this.url}/api/v1/jobs/default/${job}`));
    this.cache.set(job, fit);
    return fit;
  }
}
