// Builds pages/dashboard/app.{js,css}. With --check, only verifies that the committed files are current.
import { readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const MOST_GZIPPED = 100_000;

const preactLicense = readFileSync("node_modules/preact/LICENSE", "utf8").trim();
const { outputFiles } = await build({
  entryPoints: { app: "src/main.tsx" },
  outdir: "../pages/dashboard",
  bundle: true,
  minify: true,
  // One eager file: AstrBot's asset links expire, so a late chunk would not load.
  format: "iife",
  target: "es2022",
  charset: "utf8",
  footer: { js: `/*! Includes Preact.\n\n${preactLicense}\n*/` },
  write: false,
});

for (const { path, contents } of outputFiles) {
  if (!process.argv.includes("--check")) writeFileSync(path, contents);
  else if (!readFileSync(path).equals(contents)) throw new Error(`${path} is stale: run "npm run build"`);
}

const gzipped = outputFiles.reduce((sum, { contents }) => sum + gzipSync(contents).length, 0);
console.log(`${gzipped} bytes gzipped`);
if (gzipped > MOST_GZIPPED) throw new Error(`The bundle must stay under ${MOST_GZIPPED} bytes gzipped`);
