// Use a bucket through @nats-io/kv. The argument is a JSON request, and the output says what each call gave.
const { connect } = require("@nats-io/transport-node");
const { Kvm } = require("@nats-io/kv");

async function main({ url, user, pass, bucket, get, put }) {
  const connection = await connect({ servers: url, user, pass });
  const store = await new Kvm(connection).open(bucket, { allow_direct: true });
  const entries = await Promise.all(get.map((key) => store.get(key)));
  const found = entries.filter((entry) => entry && entry.operation === "PUT").length;
  const wrote = await store.put(put, "from js").then(() => true, () => false);
  console.log(JSON.stringify({ found, wrote }));
  await connection.close();
}

main(JSON.parse(process.argv[2]));
