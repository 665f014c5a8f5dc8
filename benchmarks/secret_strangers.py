"""A model-labelled set of made-up secrets from providers and layouts that the rules did not know.

The entries of each list alternate between two halves. The rules were tuned on half 0, and half 1 was
only scored. A secret stands between « and », as a shape for `fill` or as the word `password`.
"""

import random

import secret_transcripts

# Formats of real providers, from memory, and then of providers that do not exist.
TOKENS = """
    npg_<a12> xau_<a33> tr_prod_<a20> sk_car_<a22> pul-<h40> dtn_<h64> bb_live_<u27> ak_<u20>
    lin_oauth_<h64> sgp_<h16>_<h40> pnu_<a36> rdme_<l70> tfp_<a44>_<a14> duffel_live_<u43>
    shippo_live_<h40> EZAK<a54> glagent-<u50> glsoat-<u20> xaat-<h8>-<h4>-<h4>-<h4>-<h12> rpa_<U40><l6>
    sha256~<u43> CLOJARS_<h60> pcu_<a36> nvapi-<u64> ory_pat_<a32> sk_prod_<a40>
    pdl_live_apikey_<l26>_<a22>_<a3>
    polar_oat_<a43> am_sk_test_<a42> signkey-prod-<h64> ctx7sk-<h8>-<h4>-<h4>-<h4>-<h12> pa-<u43>
    key_<h64> llx-<a48> sk-sp-<h32> ddp_<a36> mlsn.<h64> SWMTKN-1-<l50>-<l25> K10<h64>::server:<h32>
    NRII-<u32> rubygems_<h48> ptr_<b43>= hcaik_<l58> BSA<u28> dvc_server_<h32> lmnr_<a64> FLWSECK-<h32>-X
    access_token$production$<l16>$<h32> ico-<a32> nhk_<a40> sbp_oauth_<h40> dp.scim.<a43>
    acme_<a32> zq_live_<a24> brk_pat_<a40> wv_sk_<h48> kiln-<a48> orb_secret_<h32> tly_<u43> mk_test_<a30>
    fern_api_<h40> qs_<a22>_<a43> vlt.<a48> HOOP_<a36> nimbus_tok_<l40> pxk_<h64> yarrow-key-<a32>
    gl7_<a40> sat_v2_<u64> umb_rt_<a56> oak_<l48> dune_prod_<a28> Wren_<a40> lumen-sk-<h40> tkn_<a27>
    kestrel_<b43>=
"""
PLACES = ["try this one: «§»", "«§»", "client = Client('«§»')", "Created. It is shown only once:\n\n  «§»\n"]

SCENES = [
    "Your new API key (copy it now, it is shown once): «<a40>»",
    "✔ Token created for ci-deploy: «<a48>»",
    "use «<a32>» as the api key",
    "«<a40>» is the token for staging",
    "the key for the maps API is «<a39>»",
    "ok the secret for prod should be «<u43>», can you update it",
    "API token for deploy-bot -> «<h40>»",
    "Client secret (keep this safe) = «<a48>»",
    "password for the staging db: «password»",
    "log in with admin and password «password»",
    "client.setApiKey('«<a32>»');",
    'builder.withAccessToken("«<a40>»").build()',
    'ApiKeyCredential("«<h32>»")',
    'new NetworkCredential("deploy", "«password»")',
    'req.SetBasicAuth("ops", "«password»")',
    "smtp.login('ops@example.org', '«password»')",
    'const apiKey: &\'static str = "«<a32>»";',
    '#define WIFI_PASSWORD "«password»"',
    'static const char api_token[] = "«<a40>»";',
    'var apiKey string = "«<a32>»"',
    'val signingSecret = """«<h64>»"""',
    'hmacSecret := []byte("«<a32>»")',
    'api_key <- "«<a32>»"',
    '{:api-key "«<a32>»" :region "eu"}',
    '(setq service-token "«<h40>»")',
    'NSString *apiKey = @"«<a32>»";',
    'api_key=SecretStr("«<a40>»")',
    "token = Buffer.from('«<b43>=»', 'base64')",
    "<key>API_KEY</key>\n<string>«<a32>»</string>",
    '<string name="maps_api_key">«<a39>»</string>',
    '<meta-data android:name="com.shop.API_KEY" android:value="«<a32>»"/>',
    '<property name="db.password">«password»</property>',
    "<ApiKey><![CDATA[«<a32>»]]></ApiKey>",
    '<input type="password" id="pw" value="«password»">',
    "service,api_key\nmaps,«<a32>»",
    "NAME      TOKEN                                      EXPIRES\nci        «<a40>»   never",
    " id |             api_key              \n----+----------------------------------\n  1 | «<a32>»",
    "| User | Password |\n|---|---|\n| ops | «password» |",
    "INSERT INTO clients (name, secret) VALUES ('shop', '«<a40>»');",
    "UPDATE settings SET value = '«<a32>»' WHERE name = 'api_key';",
    "DEBUG auth: validating token «<a40>» for user 17",
    "Error: invalid API key «<a32>» (401)",
    'level=warn msg="token rejected" value=«<a40>»',
    "AssertionError: expected secret '«<a32>»' to be rotated",
    "vault login «s.<a24>»",
    "ngrok config add-authtoken «<a27>_<a21>»",
    "echo «<a40>» | gh auth login --with-token",
    "echo -n '«<a32>»' | wrangler secret put API_KEY",
    "tool auth set-key «<a32>»",
    "cloudflared tunnel run --token \\\n  «<a120>»",
    "htpasswd -b .htpasswd ops «password»",
    "ldapsearch -x -D cn=admin -w «password» -b dc=shop",
    "smbclient //files/share -U 'ops%«password»'",
    "rabbitmqctl add_user shop «password»",
    'proxy_set_header X-Api-Key "«<a32>»";',
    "SetEnv SERVICE_TOKEN «<h40>»",
    "api key\n«<a32>»",
    "## Access token\n\n```text\n«<a48>»\n```",
    "Clé API : «<a32>»",
    "API密钥：«<a32>»",
    "https://api.example.org/v1/token/«<a40>»/status",
    "https://shop.example.net/api/run?code=«<u54>==»",
    '"token": {\n  "sensitive": true,\n  "type": "string",\n  "value": "«<a40>»"\n}',
    "secret:\n  current: «<a40>»\n  rotated: 2026-01-04",
]

LOOK_ALIKES = [
    "customer cus_<a14> paid pi_3<a23> with pm_1<a23>",
    "evt_1<a23> price_1<a23> sub_1<a23> cs_test_a1<a56>",
    "user_2<a26> joined org_2<a26> in sess_2<a26>",
    "dpl_<a28> of prj_<a28> for team_<a24>",
    "chatcmpl-<a29> asst_<a24> thread_<a24> run_<a24> file-<a22>",
    "resp_<h48> rs_<h48> fc_<h48> msg_<h48>",
    "req_011<a21> srvtoolu_01<a22> msgbatch_01<a22> container_011<a21>",
    "toolu_vrtx_01<a22> toolu_bdrk_01<a22> tooluse_<u22>",
    "ses_<h12><a14> prt_<h12><a14>",
    "gen-<d10>-<a20> call_00_<a24>",
    "order_<a24> shipped as parcel_<a24>",
    "invoice_<a27> belongs to acct_1<a15>",
    "job_01<U24> wf_<a21> trace_<h32> span_<h24>",
    "node_id: PR_kwDO<a12> IC_kwDO<a16> C_kwDO<a64>",
    "pk_live_<a99>",
    "phc_<a43>",
    "sha256-<b43>= sha384-<b64>",
    "golang.org/x/oauth2 v0.21.0 h1:<b43>=",
    "dist/assets/index-<u8>.js chunk-<h20>.js main.<h32>.css",
    "/nix/store/<l32>-libsecret-0.21.4",
    "/tmp/pip-build-env-<l8>/tmp_<a24>/cache_<h40>",
    "https://docs.example.org/document/d/1<u43>/edit",
    "pod/token-refresher-<h10>-<l5> evicted; container docker-<h64>.scope",
    "_ZN4core3ptr13drop_in_place17h<h16>E __wbg_new_<h16>",
    "commit <h40>\n\n    Rotate the API key",
    "<h40> Refresh the token before it expires",
    "fixed the password reset in <h40>",
    "token refresh failed, request id <h8>-<h4>-<h4>-<h4>-<h12>",
    "auth-service   latest   sha256:<h64>",
    "<h64>  secrets.tar.gz",
    "The key fingerprint is:\nSHA256:<b43> dev@laptop",
    "using RSA key <U40>",
    "public key: age1<l58>",
    "Token mint <a44> owned by <a44>",
    "token_id = '<a32>'; key_id = '<a24>'",
    "getSecretValue('prod/shop/Database2024Primary')",
    "cache.get(key) # '<a32>'",
    '<li key="<a21>">',
    "password_hash = '$2b$12$<a53>'",
    "password changed at 2026-03-04T10:11:12Z by user_<a24>",
    '<meta name="csrf-token" content="<u86>">',
    '"@octokit/auth-token": ["@octokit/auth-token@5.1.1", "", {}, "sha512-<b86>=="]',
    "the token is parsed by Base64UrlSafeDecoder2Impl",
    "keyframes slide_<a24> { }",
    "| Token | Commit |\n|---|---|\n| IDENT | <h40> |",
    "id,key\n1,<h8>-<h4>-<h4>-<h4>-<h12>",
    "next page token <u60>",
    '"auth.png": "data:image/png;base64,iVBORw0KGgo<b200>"',
]


def samples(seed, count, half):
    rng = random.Random(seed)
    tokens, scenes = TOKENS.split()[half::2], SCENES[half::2]
    for number in range(count // 2):
        token = rng.choice(PLACES).replace("§", tokens[number % len(tokens)])
        yield secret_transcripts.sample("bare token", token, rng)
        yield secret_transcripts.sample("scene", scenes[number % len(scenes)], rng)


def look_alikes(seed, count, half):
    return secret_transcripts.look_alikes(seed, count, LOOK_ALIKES[half::2])
