"""What a study is: its spec, its arms, and the plan of what to train next."""
