// `plimsoll doctor` says what is lacking, and the lines that it prints are enough.

import { expect, test } from "../support/fixtures.ts";
import { policy, service } from "../support/nomad.ts";
import { freePorts } from "../support/process.ts";

interface Report {
  checks: { topic: string; outcome: string; text: string }[];
  policy: string | null;
}

test("the lines that it prints mend each token, and the policies in deploy need none", async ({ lab }) => {
  const nomad = await lab.nomad(0, { ACL: "true", TLS: "true" });
  await nomad.register(service("shop:cache", 1, 64));
  const doctor = async (NOMAD_TOKEN: string, ...args: string[]) => {
    const { code, stdout, stderr } = await lab.run(["doctor", "--json", ...args], { ...nomad.env, NOMAD_TOKEN });
    expect([stdout + stderr].filter((text) => NOMAD_TOKEN && text.includes(NOMAD_TOKEN))).toEqual([]);
    const { checks, policy } = JSON.parse(stdout) as Report;
    return { code, policy, failed: checks.filter(({ outcome }) => outcome === "failed").map(({ topic }) => topic) };
  };
  const whole = { code: 0, policy: null, failed: [] };
  const [viewer, operator] = [await nomad.tokenWith(policy("view")), await nomad.tokenWith(policy("operate"))];
  expect([await doctor(viewer), await doctor(operator, "--operate"), await doctor(nomad.token, "--operate")]).toEqual([
    whole,
    whole,
    whole,
  ]);
  expect(await doctor(viewer, "--operate")).toMatchObject({ code: 1, failed: ["fence", "stop", "lock"] });
  for (const wrong of [crypto.randomUUID(), viewer.slice(0, -1), "gibberish"])
    expect(await doctor(wrong)).toEqual({ code: 1, policy: null, failed: ["token"] });
  expect(await doctor("")).toMatchObject({ code: 1, failed: ["nodes", "jobs", "scheduler", "pools", "journal"] });

  const lacking = [
    'agent { policy = "read" }',
    'namespace "shop" { policy = "read" }\nnode { policy = "read" }',
    'namespace "*" { policy = "read" }\nnamespace "sh*" { capabilities = ["list-jobs"] }',
    'namespace "*" { capabilities = ["list-jobs", "read-job", "alloc-lifecycle"] }',
    policy("view"),
  ];
  for (const rules of lacking) {
    const before = await doctor(await nomad.tokenWith(rules), "--operate");
    expect(before.code, rules).toBe(1);
    expect(await doctor(await nomad.tokenWith(rules, before.policy ?? ""), "--operate"), before.policy ?? "").toEqual(
      whole,
    );
  }

  const denied = await nomad.tokenWith(policy("view"), 'namespace "shop" { policy = "deny" }');
  const dead = `https://127.0.0.1:${await freePorts(1)}`;
  const { code, stdout } = await lab.run(["doctor"], {
    ...nomad.env,
    NOMAD_ADDR: `${dead},${nomad.address}`,
    NOMAD_TOKEN: denied,
  });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^WARNING +connection +cannot connect.*\nok +connection.*\nok +version +.*Nomad 1\.11\.3/);
  expect(stdout).toContain('No policy can overrule the deny in namespace "shop"');
  expect((await lab.run(["doctor"], { ...nomad.env, NOMAD_ADDR: dead })).code).toBe(2);
  expect((await lab.run(["doctor"], { ...nomad.env, NOMAD_CLIENT_CERT: "", NOMAD_CLIENT_KEY: "" })).stdout).toContain(
    "NOMAD_CLIENT_CERT",
  );
});
