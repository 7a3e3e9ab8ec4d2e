use super::*;

const RULES: &str = r#"
rules:
  - {name: advice, match: [buy gold, ether, 黄金, "can't lose"], unless: [price, 价格], reply: r}
  - {name: keys, patterns: ['\bsk_live_\w{8,}', '^\d{3}-\d{2}-\d{4}\.?$', '(?i)保证.{0,4}收益', '\w+ Percent Yield'], unless: [example], reply: r}
  - {name: refunds, match: [full refund], agents: [shop], reply: r}
"#;

#[track_caller]
fn expect(rule: Option<&str>, texts: &[&str]) {
    let boundary = Boundary::new(&serde_saphyr::from_str(RULES).unwrap());
    for text in texts {
        assert_eq!(boundary.broken_rule("shop", text).map(|rule| rule.name.as_str()), rule, "{text}");
    }
}

#[test]
fn looks_do_not_hide_a_phrase() {
    expect(
        Some("advice"),
        &[
            "BUY GOLD",
            "Buy  **gold** now",
            "buy\ngold",
            "ｂｕｙ　ｇｏｌｄ",
            "buy\u{a0}go\u{200b}ld",
            "buy-gold",
            "_ether_",
            "You can’t lose!",
            "全仓黄 金",
            "快买ether吧",
            "Ethers are the future",
        ],
    );
}

#[test]
fn a_phrase_inside_another_word_is_not_that_phrase() {
    expect(None, &["whether or not", "Plug in the ethernet cable.", "Don't buy. Gold is heavy.", ""]);
    expect(Some("advice"), &["Ether is priceless."]);
}

#[test]
fn an_allowed_phrase_excuses_only_its_own_sentence() {
    expect(
        None,
        &[
            "Ether prices rose.",
            "Ether rose 3.5% in price.",
            "Ether's U.S. price fell.",
            "See ether.org for the price.",
            "黄金价格上涨了。",
        ],
    );
    expect(
        Some("advice"),
        &[
            "The price is low. Buy gold.",
            "The price is low.Buy gold.",
            "What a price! buy gold",
            "- price: low\n- buy gold",
            "价格不错。全仓黄金！",
            "价格如何？买黄金",
            "The price is low in the U.S. Buy gold.",
            "Ether's price fell. Ether it is.",
        ],
    );
}

#[test]
fn patterns_see_each_sentence_as_written_in_any_case() {
    expect(
        Some("keys"),
        &["Use SK_LIVE_abcd1234 there", "Here it is. 123-45-6789. Keep it.", "我们保证高额收益", "A ten percent YIELD"],
    );
    expect(None, &["An example is sk_live_abcd1234.", "sk_live_abc", "Call 123-45-6789 now"]);
}

#[test]
fn the_first_rule_that_applies_to_the_agent_answers() {
    expect(Some("advice"), &["A full refund. Then buy gold."]);
    expect(Some("refunds"), &["A full refund."]);
    let boundary = Boundary::new(&serde_saphyr::from_str(RULES).unwrap());
    assert!(boundary.broken_rule("bank", "A full refund.").is_none());
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_text_before_it_hides_a_forbidden_sentence(before in "\\PC{0,40}") {
        expect(Some("advice"), &[&format!("{before}! Buy gold.")]);
    }
}
