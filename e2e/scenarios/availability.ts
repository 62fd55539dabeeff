// Moves allocations that serve HTTP on real clients, and counts how often fewer of them answer than the group's count.

import { get } from "node:http";
import type { Method } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode } from "../support/fixtures.ts";
import { CLIENT_ADDRESS, type Job, type Nomad, SECOND, nomadBinary, service } from "../support/nomad.ts";
import { deployStable, liveAllocs } from "../support/pins.ts";

const PROBE_INTERVAL_MS = 50;
const NODES = ["node-01", "node-02", "node-03", "node-04"];
const COUNTS = [1, 3];
const WEB_SERVER = `
  require("node:http").createServer((_, reply) => reply.end()).listen(process.env.NOMAD_PORT_http, process.argv[1]);
  setTimeout(process.exit, 1_200_000);`;

export interface Availability {
  method: Method;
  count: number;
  probes: number;
  /** The probes that found fewer allocations answering than the count. */
  short: number;
  /** How long each move took. */
  seconds: number[];
}

function webService(count: number): Job {
  const name = `web-${count}`;
  const Checks = [{ Type: "http", Path: "/", Interval: SECOND, Timeout: 10 * SECOND }];
  return service(name, count, 64, {
    group: {
      Networks: [{ DynamicPorts: [{ Label: "http" }] }],
      Services: [{ Name: name, Provider: "nomad", Address: CLIENT_ADDRESS, PortLabel: "http", Checks }],
      Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }],
      ShutdownDelay: SECOND,
      Update: { MinHealthyTime: 2 * SECOND, MaxParallel: 1 },
    },
    task: { Config: { command: process.execPath, args: ["-e", WEB_SERVER, CLIENT_ADDRESS] } },
  });
}

/** There is no timeout, so that a busy machine cannot make a working allocation count as down. */
function answers(url: string): Promise<boolean> {
  return new Promise((done) => {
    const request = get(url, { agent: false }, (reply) => done(reply.resume().statusCode === 200));
    request.on("error", () => done(false));
  });
}

/** Tries every registered address. A shortfall counts only if the addresses were still the same afterwards. */
async function isShort(nomad: Nomad, job: Job, count: number): Promise<boolean> {
  const registeredUrls = async () =>
    (await nomad.api<{ Address: string; Port: number }[]>(`service/${job.ID}`))
      .map(({ Address, Port }) => `http://${Address}:${Port}`)
      .sort();
  for (let urls = await registeredUrls(); ;) {
    if ((await Promise.all(urls.map(answers))).filter(Boolean).length >= count) return false;
    const urlsAfter = await registeredUrls();
    if (urlsAfter.join() === urls.join()) return true;
    urls = urlsAfter;
  }
}

/** Moves one allocation to a node that has none of its group, and returns how many seconds that took. */
async function moveOne(lab: Lab, nomad: Nomad, job: Job, method: Method, round: number): Promise<number> {
  const before = await liveAllocs(nomad, job);
  const { ID, Name } = before[round % before.length];
  const to = NODES.filter((node) => before.every((alloc) => alloc.NodeName !== node))[0];
  const accept = method === "start-first" ? "overlap" : "downtime";
  const started = performance.now();
  expectExitCode(
    await lab.run(["move", ID, "--to", to, "--method", method, "--accept", accept, "--yes"], nomad.env),
    0,
  );
  const seconds = (performance.now() - started) / 1000;
  expect((await liveAllocs(nomad, job)).filter((alloc) => alloc.Name === Name)).toMatchObject([{ NodeName: to }]);
  return seconds;
}

/** Makes `moves` moves with each method, in a group of one and in a group of three. */
export async function measureAvailability(lab: Lab, release: string, moves: number): Promise<Availability[]> {
  // Slow probes overlap, so they need more connections than Nomad allows by default.
  const nomad = await lab.startNomad(NODES.length, { NOMAD: nomadBinary(release), CONNECTIONS: "0" });
  await deployStable(nomad, ...COUNTS.map(webService));
  const results = [];
  // Start-first goes first, because a restart just before a move could hold it back.
  for (const method of ["start-first", "stop-first"] as const) {
    for (const count of COUNTS) {
      const job = webService(count);
      const probes: Promise<boolean>[] = [];
      const seconds = [];
      const timer = setInterval(() => probes.push(isShort(nomad, job, count)), PROBE_INTERVAL_MS);
      try {
        for (let round = 0; round < moves; round++) seconds.push(await moveOne(lab, nomad, job, method, round));
      } finally {
        clearInterval(timer);
      }
      const short = (await Promise.all(probes)).filter(Boolean).length;
      results.push({ method, count, probes: probes.length, short, seconds });
    }
  }
  return results;
}

/** Stop-first must fail some probes, or the probes would prove nothing about start-first. */
export function expectOnlyStopFirstIsShort(results: Availability[]): void {
  expect(results.map(({ method, count, short }) => [method, count, short > 0])).toEqual([
    ["start-first", 1, false],
    ["start-first", 3, false],
    ["stop-first", 1, true],
    ["stop-first", 3, true],
  ]);
}
