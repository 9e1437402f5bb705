from captionbench.scoring.style import Style


def test_content_is_called_weaker_only_where_the_photos_show_it():
    def finds_fewer(photos):
        return Style(1, 0, 0.1, photos).finds_fewer_than(Style(1, 0, 0.2, photos))

    assert (finds_fewer(20), finds_fewer(1000)) == (False, True)
