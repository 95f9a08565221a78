#include "base/secrets/secrets.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "tests/support/matchers.h"

namespace stackpoll::test {
namespace {

using CommandWords = std::vector<std::string>;

std::string WithSpaces(const CommandWords& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

// § marks the place of the secret.
const std::vector<CommandWords> kWithSecrets = {
    {"serve", "--api-key", "§", "--port", "80"},
    {"serve", "--api-key=§", "--port=80"},
    {"serve", "--api_keys", "§", "-v"},
    {"serve", "--use-auth-token", "--password", "§"},
    {"serve", "-token", "§", "model"},
    {"java", "-Dpassword=§", "-Djavax.net.ssl.keyStorePassword=§", "-Dkey=§", "Main"},
    {"env", "HF_TOKEN=§", "AWS_SECRET_ACCESS_KEY=§", "PGPASSWORD=§", "MYSQL_PWD=§", "train"},
    {"env", "SECRET_KEY_BASE=§", "OPENAI_API_KEY_2=§", "GITHUB_TOKEN_CI=§", "DB_PASS=§", "train"},
    {"train", "wandb.key=§", "+db.clientSecret=§", "--conf", "fs.s3a.secret.key=§", "lr=3"},
    {"docker", "run", "--env=HF_TOKEN=§", "-e", "APIKEY=§", "image"},
    {"redis-server", "--requirepass", "§", "--masterauth", "§"},
    {"curl", "-H", "Authorization: Bearer §", "-H", "X-Api-Key:§", "-H", "Cookie: §", "host"},
    {"curl", "-u", "§", "host"},
    {"curl", "-sSu", "§", "host"},
    {"mysql", "-p§", "db"},
    {"sshpass", "-p", "§", "ssh", "-p", "22", "host"},
    {"docker", "login", "-u", "me", "-p", "§"},
    {"sh", "-c", "mysql -e 'a; b' -p§ db; mkdir -p out; curl -O x && python -u train.py"},
    {"load", "--s3-key", "§", "--db-pswd=§"},
    {"load", "postgres://me:§@db:5432/x", "--from=redis://:§@cache", "--proxy=me:§@proxy:3128"},
    {"pip", "install", "git+https://me:§@host/a/b@v1", "git@host:a/b@v1"},
    {"load", "https://host/x?a=1&access_token=§&b=2", "https://host/?sig=§#top"},
    {"sh", "-c", "HF_TOKEN=§ python train.py --token § --lr 3; echo done"},
    {"bash", "-lc", "export API_KEY=§; serve --password=§ && serve --secret § | tee log"},
    {"sh", "-c", "curl -H 'Authorization: Basic §' -H \"X-Auth-Token: §\" host"},
    {"sh", "-c", "ssh host \"serve --token=§\" && serve --token \\\n  § -v"},
    {"serve", "--config", "{\"api_key\": §, \"port\": 80}"},
    {"python", "-c", "login(token=§); run([\"--token\", §])"},
    {"worker: serve --api-key § --port 80"}};

TEST(Secrets, AreMaskedAndAllElseIsKept) {
  std::mt19937 random(1);
  constexpr std::string_view kLetters = "abcXYZ0189_-+.%~=";
  for (int round = 0; round < 50; ++round) {
    for (CommandWords words : kWithSecrets) {
      const std::string expected = ReplaceAll(WithSpaces(words), "§", "***");
      std::string secret = "s";
      for (auto left = random() % 40; left > 0; --left)
        secret += kLetters[random() % kLetters.size()];
      const bool code = Contains(expected, "{") || Contains(expected, "(");
      if (code) secret.insert(0, 1, '"').push_back('"');
      for (std::string& word : words) word = ReplaceAll(word, "§", secret);
      ASSERT_EQ(MaskSecrets(words), expected);
      // A profile has the words joined, and is masked again when it is read.
      ASSERT_EQ(MaskSecrets(WithSpaces(words)), expected);
      ASSERT_EQ(MaskSecrets(expected), expected);
    }
  }
}

TEST(Secrets, OfAnyFormAreMaskedWhole) {
  const std::vector<std::pair<CommandWords, std::string>> cases = {
      {{"a", "--password", "two words; 'x'", "b"}, "a --password *** b"},
      {{"a", "--password=two words&\"", "b"}, "a --password=*** b"},
      {{"a", "--password='x'y z", "b"}, "a --password=*** b"},
      {{"a", "--key", "-----BEGIN KEY-----\nabc", "b"}, "a --key *** b"},
      {{"a", "--token", "-x9f", "b"}, "a --token *** b"},
      {{"sh", "-c", "a --password 'two words' b"}, "sh -c a --password *** b"},
      {{"sh", "-c", "a --password=\"x \\\" y\" b"}, "sh -c a --password=*** b"},
      {{"sh", "-c", "a --password=two\\ words'; x' b"}, "sh -c a --password=*** b"},
      {{"sh", "-c", "a '--password=two words' b"}, "sh -c a '--password=***' b"},
      {{"sh", "-c", "a \"{\\\"token\\\": \\\"x y\\\"}\" b"}, "sh -c a \"{\\\"token\\\": ***}\" b"},
      {{"a", "s3://id:p/w+d@bucket/x", "ftp://me:p@ss:w@host/"},
       "a s3://id:***@bucket/x ftp://me:***@host/"},
      {{"a", "pg://me:it's@db", "['http://h:80','me@x']", "['http://h','to:','me@x']"},
       "a pg://me:***@db ['http://h:80','me@x'] ['http://h','to:','me@x']"},
      {{"a", "mysql://me:p&token=x@host"}, "a mysql://me:***@host"},
      {{"a", "https://0123456789abcdef0123456789@host/x.git"}, "a https://***@host/x.git"},
      {{"a", "hf_" + std::string(17, 'a') + std::string(17, 'B'), "b"}, "a *** b"}};
  for (const auto& [words, expected] : cases) EXPECT_EQ(MaskSecrets(words), expected);
}

TEST(Secrets, AreNotSeenInOrdinaryOptions) {
  for (const std::string line :
       {"serve --max-tokens 512 --tokenizer gpt2 --key-size 8 --max-new-tokens=64 --num-keys 9",
        "train --eos-token </s> --pad-token-id 0 --token-budget 9 --tokens-per-second 3",
        "train --sort-key length --keyframes 3 --monkey 1 --bypass 2 --passes 3 --author me",
        "serve --password-file /run/pw --token-path=/t --secret-name db --no-password db",
        "env PWD=/home/me TOKENIZERS_PARALLELISM=false KEYBOARD=us python tokens.py secret.txt",
        "mpirun -np 4 -p 22 -u me ssh://git@host:22/x me@host:/path http://host:80/@me?page=2",
        "run ubuntu:22.04@sha256:abc http://auth:8080/ hf_hub_download_with_retries",
        "srun -w login -p gpu /opt/mysql/bench -p 8 --out /models/hf_Meta-Llama-3-8B-Instruct",
        "train --disable-auth model.bin --json-key text --batch-token 512",
        "serve --auth --verbose --token -v --password"}) {
    CommandWords words;
    for (std::string_view rest = line; !rest.empty();) words.emplace_back(TakeUntil(rest, ' '));
    EXPECT_EQ(MaskSecrets(words), line);
    EXPECT_EQ(MaskSecrets(line), line);
  }
}

TEST(Secrets, AreMaskedAfterAnyBytes) {
  std::mt19937 random(2);
  const CommandWords pieces = {"token",  "--key", "=", ":", "@", "://",  "\\",
                               "\"",     "'",     " ", "?", "&", "curl", "-u",
                               "Bearer", "\xff",  "a", "/", ","};
  for (int round = 0; round < 5000; ++round) {
    std::string word;
    for (auto left = random() % 12; left > 0; --left) word += pieces[random() % pieces.size()];
    EXPECT_THAT(MaskSecrets(CommandWords{"sh", "-c", word, "x", "--api-key", "hunter2"}),
                testing::EndsWith(" --api-key ***"));
  }
}

}  // namespace
}  // namespace stackpoll::test
