# @package _global_
literal: false
