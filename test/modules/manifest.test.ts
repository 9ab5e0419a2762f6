import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { readManifest } from "../../src/main/modules/manifest.js";
import { scratchFolder } from "../support/files.js";

const BASE = 'name = "a"\nentry = "a.js"\n';

function read(content: string | Buffer) {
  const folder = scratchFolder();
  writeFileSync(join(folder, "a.js"), "");
  writeFileSync(join(folder, "module.toml"), content);
  return readManifest(join(folder, "module.toml"));
}

describe("a manifest", () => {
  it("is read with a byte-order mark and CRLF, and takes defaults", async () => {
    const text = `\ufeff${BASE}[config]\nlabel = "é"\nbig = 9223372036854775807\n`;
    expect(await read(text.replaceAll("\n", "\r\n"))).toMatchObject({
      name: "a",
      callTimeoutMs: 10_000,
      config: { label: "é", big: 2n ** 63n - 1n },
    });
  });

  it.each<[string | Buffer, string]>([
    ["", "name is missing; entry is missing"],
    ['name = "../a"\nentry = "a.js"', "name must be a plain file name"],
    ['name = "a"\nentry = "b.js"', "cannot read its entry"],
    ['name = "a"\nentry = "a.ts"', "entry must name a .js"],
    [`${BASE}max_state_byte = 1`, 'unknown key "max_state_byte"'],
    [`${BASE}max_state_bytes = "1MB"`, "max_state_bytes must be a whole number"],
    [`${BASE}call_timeout_ms = 0`, "call_timeout_ms must be a whole number from 1"],
    [`${BASE}reverts = "auto"`, 'reverts must be "automatic" or "manual"'],
    [`${BASE}start = "12"`, 'start must be "anchor", "oldest" or a slot'],
    [`${BASE}start = -1`, 'start must be "anchor", "oldest" or a slot'],
    [`${BASE}start = 1.5`, 'start must be "anchor", "oldest" or a slot'],
    [`${BASE}config = 1`, "config must be a table"],
    [BASE.replaceAll("\n", "\r"), "carriage return"],
    [`${BASE}start\u00a0= 1`, "line 3 has a no-break space"],
    ["name = a", "Invalid TOML"],
    [Buffer.from(`\ufeff${BASE}`, "utf16le"), "utf-8"],
  ])("is refused with its cause: %#", (content, cause) =>
    expect(read(content)).rejects.toMatchObject({
      code: "INVALID_MANIFEST",
      message: expect.stringContaining(cause),
    }),
  );
});
