// Tests that `plimsoll doctor` reports what a token is missing, and that the policy it prints is enough.

import { expect, expectExitCode, test } from "../support/fixtures.ts";
import { readPolicy, service } from "../support/nomad.ts";
import { freePorts } from "../support/process.ts";

interface Report {
  checks: { topic: string; outcome: string; text: string }[];
  policy: string | null;
}

test("the printed policy fixes each token, and the policies in deploy need no fix", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { ACL: "true", TLS: "true" });
  await nomad.register(service("shop:cache", 1, 64));
  const doctor = async (NOMAD_TOKEN: string, ...args: string[]) => {
    const { code, stdout, stderr } = await lab.run(["doctor", "--json", ...args], { ...nomad.env, NOMAD_TOKEN });
    expect([stdout + stderr].filter((text) => NOMAD_TOKEN && text.includes(NOMAD_TOKEN))).toEqual([]);
    const { checks, policy } = JSON.parse(stdout) as Report;
    return { code, policy, failed: checks.filter(({ outcome }) => outcome === "failed").map(({ topic }) => topic) };
  };
  const allPassed = { code: 0, policy: null, failed: [] };
  const viewer = await nomad.createToken(readPolicy("view"));
  const operator = await nomad.createToken(readPolicy("operate"));
  expect(await doctor(viewer)).toEqual(allPassed);
  expect(await doctor(operator, "--operate")).toEqual(allPassed);
  expect(await doctor(nomad.token, "--operate")).toEqual(allPassed);
  expect(await doctor(viewer, "--operate")).toMatchObject({ code: 1, failed: ["fence", "stop", "lock"] });
  for (const wrong of [crypto.randomUUID(), viewer.slice(0, -1), "gibberish"])
    expect(await doctor(wrong)).toEqual({ code: 1, policy: null, failed: ["token"] });
  expect(await doctor("")).toMatchObject({ code: 1, failed: ["nodes", "jobs", "scheduler", "pools", "journal"] });

  const incompletePolicies = [
    'agent { policy = "read" }',
    'namespace "shop" { policy = "read" }\nnode { policy = "read" }',
    'namespace "*" { policy = "read" }\nnamespace "sh*" { capabilities = ["list-jobs"] }',
    'namespace "*" { capabilities = ["list-jobs", "read-job", "alloc-lifecycle"] }',
    readPolicy("view"),
  ];
  for (const rules of incompletePolicies) {
    const before = await doctor(await nomad.createToken(rules), "--operate");
    expect(before.code, rules).toBe(1);
    expect(await doctor(await nomad.createToken(rules, before.policy ?? ""), "--operate"), before.policy ?? "").toEqual(
      allPassed,
    );
  }

  const denied = await nomad.createToken(readPolicy("view"), 'namespace "shop" { policy = "deny" }');
  const dead = `https://127.0.0.1:${await freePorts(1)}`;
  const { code, stdout } = await lab.run(["doctor"], {
    ...nomad.env,
    NOMAD_ADDR: `${dead},${nomad.address}`,
    NOMAD_TOKEN: denied,
  });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^WARNING +connection +cannot connect.*\nok +connection.*\nok +version +.*Nomad 1\.11\.3/);
  expect(stdout).toContain('No policy can override the deny rule in namespace "shop"');
  expectExitCode(await lab.run(["doctor"], { ...nomad.env, NOMAD_ADDR: dead }), 2);
  expect((await lab.run(["doctor"], { ...nomad.env, NOMAD_CLIENT_CERT: "", NOMAD_CLIENT_KEY: "" })).stdout).toContain(
    "NOMAD_CLIENT_CERT",
  );
});
