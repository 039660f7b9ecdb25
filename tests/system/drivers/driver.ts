// Makes each call of its input with the TypeScript client, as tests/system/tour.py describes: driver.ts URL KEY
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import * as twolocus from "./dist";

const exported: Record<string, any> = twolocus;
const configuration = new twolocus.Configuration({ basePath: process.argv[2], accessToken: process.argv[3] });

const pascal = (name: string) => name.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());
const camel = (name: string) => name[0].toLowerCase() + pascal(name).slice(1);
const typed = (value: any) => (/^\d{4}-\d\d-\d\dT/.test(value) ? new Date(value) : value);

async function make(call: any) {
  const given = Object.fromEntries(Object.entries(call.parameters).map(([name, value]) => [camel(name), typed(value)]));
  if (call.file) given.files = [new File([readFileSync(call.file)], basename(call.file))];
  if (call.body) given[camel(call.body_type)] = exported[`${call.body_type}FromJSON`](call.body);
  const reply = await new exported[`${pascal(call.tag)}Api`](configuration)[camel(call.operation)](given);
  if (reply instanceof Blob) return { bytes: Buffer.from(await reply.arrayBuffer()).toString("base64") };
  return { value: call.reply_type ? exported[`${call.reply_type}ToJSON`](reply) : (reply ?? null) };
}

async function main() {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await make(JSON.parse(line)).catch((error) => ({ error: error.stack }))));
  }
}

main();
