import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SignableENR } from "@chainsafe/enr";
import { privateKeyFromRaw } from "@libp2p/crypto/keys";
import { describe, expect, it } from "vitest";
import { parseBootnode, parseListenAddress } from "../../src/main/net/addresses.js";
import { readBootnodes, readNodeKey } from "../../src/net.js";
import { cli, cliJson } from "../support/cli.js";
import { scratchFolder } from "../support/files.js";
import { LOOPBACK, testChain } from "./support.js";

const KEY = Buffer.alloc(32, 7);

function record(fields: Partial<Pick<SignableENR, "ip" | "ip6" | "udp" | "quic">>) {
  return Object.assign(SignableENR.createFromPrivateKey(privateKeyFromRaw(KEY)), fields);
}

const enr = record({ ip: "127.0.0.1", quic: 9001, udp: 9 }).encodeTxt();
const id = record({}).peerId.toString();
const address = `/ip4/127.0.0.1/udp/9001/quic-v1/p2p/${id}`;

function fileOf(content: string | Uint8Array): string {
  const path = join(scratchFolder(), "typed");
  writeFileSync(path, content);
  return path;
}

describe("addresses", () => {
  it("come from a record's ip or ip6, and its quic or udp", () => {
    expect(parseBootnode(enr)).toEqual({ id, address });
    expect(parseBootnode(record({ ip6: "::1", udp: 9 }).encodeTxt()).address).toBe(
      `/ip6/::1/udp/9/quic-v1/p2p/${id}`,
    );
  });

  it.each([
    [enr.slice(0, -6), "mistyped or cut short"],
    [`${enr.slice(0, 20)}${enr[20] === "A" ? "B" : "A"}${enr.slice(21)}`, "mistyped or cut short"],
    [record({ quic: 1 }).encodeTxt(), "no IP address"],
    [record({ ip: "127.0.0.1" }).encodeTxt(), "neither a quic nor a udp port"],
    ["127.0.0.1:9001", "neither an ENR"],
    [address.replace("udp", "tcp"), "only QUIC v1"],
    [address.replace("quic-v1", "quic"), "only QUIC v1"],
    [address.replace("ip4/127.0.0.1", "dnsaddr/localhost"), "an IP address, or /dns"],
    [address.replace("127", "327"), "write /ip4/IP"],
    [address.replace("9001", "99001"), "write /ip4/IP"],
    [address.replace("9001", "0"), "port 0"],
    [address.split("/p2p")[0]!, "no peer id"],
    [address.slice(0, -2), "peer id is mistyped"],
  ])("name the mistake in %s", (typed, reason) => {
    expect(() => parseBootnode(typed)).toThrow(typed);
    expect(() => parseBootnode(typed)).toThrow(reason);
  });

  it("to listen on have no peer id", () => {
    expect(parseListenAddress(` ${LOOPBACK} `)).toBe(LOOPBACK);
    expect(() => parseListenAddress(address)).toThrow("/p2p has no place");
  });
});

describe("nodes.yaml", () => {
  it.each([
    `- ${enr}\n- ${address}`,
    `\ufeff# devnet\r\n- "${enr}"  \r\n\r\n- '${address}' # second\r\n`,
    `---\n["${enr}", "${address}"]\n`,
  ])("is read as people save it (%#)", async (text) => {
    expect(await readBootnodes(fileOf(text))).toEqual([address, address]);
  });

  it.each(["", "\ufeff\r\n", "# none yet\n", "---\n", "[]", "null\n"])(
    "may be empty (%#)",
    async (text) => {
      expect(await readBootnodes(fileOf(text))).toEqual([]);
    },
  );

  it.each([
    [`- ${enr}\n- ${enr.slice(0, 40)}\n`, /line 2: .*cut short/],
    [`- ${enr.replace(":", ": ")}\n`, /line 1 is not one address/],
    [`# devnet\r- ${enr}\r`, /carriage return alone/],
    [`-\u00a0${enr}\n`, /line 1 has a no-break space/],
    [`${enr}\n`, /expected a list/],
    [`- "${enr}\n`, /not valid YAML/],
    [Buffer.from(`- ${enr}\n`, "utf16le"), /UTF-16/],
  ])("names the cause when it cannot be read (%#)", async (text, reason) => {
    await expect(readBootnodes(fileOf(text))).rejects.toThrow(reason);
  });
});

describe("a node key", () => {
  it("is hex, with or without 0x, and is never shown", async () => {
    const hex = KEY.toString("hex");
    for (const text of [hex, `\ufeff0x${hex}\r\n`])
      expect(await readNodeKey(fileOf(text))).toEqual(KEY);
    await expect(readNodeKey(fileOf(hex.slice(1)))).rejects.toThrow(
      /^\S+ must hold 64 hex digits\D+8 text$/,
    );
    await expect(readNodeKey(fileOf("f".repeat(64)))).rejects.toThrow("not a secp256k1 secret");
  });

  it("is the same for all who create it at once", async () => {
    for (let round = 0; round < 10; round++) {
      const path = join(scratchFolder(), "node.key");
      const keys = await Promise.all(
        Array.from({ length: 8 }, () => readNodeKey(path, { create: true })),
      );
      expect(keys).toEqual(Array(8).fill(await readNodeKey(path)));
    }
  });
});

describe("the command line", () => {
  it("refuses a mistyped bootnode before it makes a datadir", async () => {
    const datadir = join(scratchFolder(), "data");
    const flags = [
      "--datadir",
      datadir,
      "--genesis",
      testChain().genesisFile,
      "--listen",
      LOOPBACK,
    ];
    const { status, json } = await cliJson("follow", ...flags, "--bootnode", "enr:-typo");
    expect([status, json.error.code]).toEqual([2, "INVALID_ARGUMENT"]);
    expect(json.error.message).toContain("enr:-typo");
    expect(existsSync(datadir)).toBe(false);
  });

  it("generates a chain with the genesis time given, in seconds", async () => {
    const generate = (time: string, out: string) =>
      cli("generate", "--out", out, "--slots", "1", "--genesis-time", time);
    const out = scratchFolder();
    await generate("1800000000", out);
    expect(readFileSync(join(out, "config.yaml"), "utf8")).toContain("GENESIS_TIME: 1800000000");
    expect((await generate("1800000000000", scratchFolder())).stderr).toContain("Unix seconds");
  });
});
