// Plimsoll's side of the comparison.

import type { Fit } from "../support/contract.ts";
import { type Lab, getJson, untilReady } from "../support/fixtures.ts";
import type { Env } from "../support/process.ts";

/** A Plimsoll that has read the cluster as it stands. */
export class Answers {
  private readonly read = new Map<string, Fit>();

  private constructor(
    private readonly url: string,
    readonly close: () => Promise<unknown>,
  ) {}

  static async of(lab: Lab, env: Env): Promise<Answers> {
    const { url, child } = await lab.serve(env, "--read-only");
    await untilReady(url);
    return new Answers(url, () => child.stop());
  }

  async fit(job: string): Promise<Fit> {
    const fit = this.read.get(job) ?? (await getJson<Fit>(`${this.url}/api/v1/jobs/default/${job}`));
    this.read.set(job, fit);
    return fit;
  }
}
